"""Text, tables, plots, HTML and metrics. Formats, never computes."""
