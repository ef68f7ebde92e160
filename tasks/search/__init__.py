"""The stage behind `--find-slices`, which finds where a score is worst. Start at stage.py."""
