"""Delimited and aligned text: finding the table, and reading it in blocks."""
