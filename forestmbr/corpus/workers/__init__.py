"""Spreading sentences over processes or a Dask cluster."""
