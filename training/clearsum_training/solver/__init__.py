"""The final fit: the tables that minimise a penalised loss, and how sure they are."""
