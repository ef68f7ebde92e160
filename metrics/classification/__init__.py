"""Metrics of predicted labels and ratings, and how labels and class scores are read."""
