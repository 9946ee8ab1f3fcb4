"""Read-only SQL queries on SQLite files."""
