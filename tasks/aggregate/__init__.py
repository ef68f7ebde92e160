"""The stage from rows to merged sums, for any metric and any executor. Start at measure.py."""
