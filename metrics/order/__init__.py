"""Metrics that depend on the order of all scores, reduced on the workers range by range."""
