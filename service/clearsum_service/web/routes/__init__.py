"""What the server answers. Each module holds the routes of one subject."""
