"""Absorbed effects: the columns Z less their fit D·A on the dummies, without forming D.

Start at `absorb.py`. The dummies' normal equations need only the rows of D, which are called cells
here, so Z is read a few times and never held. A stream keeps only the distinct cells.
"""
