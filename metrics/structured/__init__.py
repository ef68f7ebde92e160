"""Outputs that have a structure: JSON documents and tool calls."""
