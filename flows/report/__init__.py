"""The HTML report. Each module prepares one section as plain data, which a template lays out."""
