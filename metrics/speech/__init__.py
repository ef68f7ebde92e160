"""Metrics of transcripts, for speech and character recognition."""
