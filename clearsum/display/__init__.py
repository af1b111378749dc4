"""Charts and HTML of one model or prediction, for notebooks, the report and the service."""
