"""Absorbed effects: the columns Z less their fit D·A on the dummies, without forming D.

`absorb.py` is the whole way. The dummies' normal equations need only the distinct rows of D, which
are called cells here, so the rows themselves are read a few times and never held.
"""
