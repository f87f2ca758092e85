"""Clusters: their numbers, their summed scores, and their blocks of the hat matrix."""
