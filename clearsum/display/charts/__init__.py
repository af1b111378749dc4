"""The kinds of chart, as plain data for Plotly. They know nothing of models."""
