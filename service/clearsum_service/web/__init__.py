"""HTTP: `api.py` takes each request to its function in `routes/`."""
