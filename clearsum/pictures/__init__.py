"""Charts, drawn with Matplotlib as SVG."""
