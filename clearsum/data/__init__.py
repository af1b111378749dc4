"""Tables of users' data, and what their cells mean."""
