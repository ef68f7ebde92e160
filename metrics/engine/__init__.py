"""Turns partitions into merged sums, for any metric and on any cluster."""
