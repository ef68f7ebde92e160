"""Metrics of text overlap, and the tokenizers that all text metrics share."""
