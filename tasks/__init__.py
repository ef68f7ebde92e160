"""The stages of a run: read and split, fan out, publish."""
