"""The stage from merged sums to scores, intervals, tests, gates and ranks. Start at stage.py."""
