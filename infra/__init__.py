"""Connections to storage and to Dask clusters."""
