"""Where the log is kept: a folder of SQLite files, or a PostgreSQL database."""
