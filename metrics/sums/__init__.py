"""Sums under keys: the one data structure that is merged, stored and resampled."""
