"""The report for a validator: one HTML file that fetches nothing."""
