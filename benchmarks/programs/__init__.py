"""The programs under measurement. Each runs in a separate process and prints its result as JSON."""
