"""Leverages of rows and of clusters, also with absorbed effects and instruments."""
