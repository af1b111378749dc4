"""The kinds of chart, as plain data for Plotly or Matplotlib. They know nothing of models."""
