"""HTML that needs no other file and no network: reports, and what notebooks show."""
