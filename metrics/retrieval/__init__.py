"""Metrics of ranked results, for search and recommendation."""
