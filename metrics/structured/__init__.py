"""Outputs that have a structure: JSON documents, tool calls and formulas."""
