"""Runs `--sql` on PostgreSQL, SQLite or DuckDB, and streams its rows as Arrow."""
