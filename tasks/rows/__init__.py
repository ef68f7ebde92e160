"""Reads per-row scores: pairs them with the baseline's, counts wins, and finds the extremes."""
