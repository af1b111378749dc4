"""One module for each subcommand, grouped by what it does with a model.

A module's docstring is its help text. It defines `add_arguments(parser)` and `run(arguments)`, and
is listed in `main.COMMANDS`. Every one of them is imported to print `--help`, so each imports
NumPy and the rest of Clearsum only inside the functions that run it.
"""
