"""Least squares on blocks of numbers. Nothing here knows of frames, formulas or printing."""
