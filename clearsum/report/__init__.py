"""The pages for a validator, on one model or two: each one HTML file that fetches nothing."""
