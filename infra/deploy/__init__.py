"""Deployment files, and a script that starts the same services without containers."""
