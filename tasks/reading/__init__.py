"""Turns the files that people have into partitions. Nothing downstream knows about formats."""
