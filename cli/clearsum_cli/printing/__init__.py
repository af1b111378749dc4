"""Text for the terminal that subcommands print."""
