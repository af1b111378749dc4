"""Score files into a file, on this machine or on a Dask cluster."""
