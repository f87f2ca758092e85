"""Least squares in working units and double-double. Only `linalg` sees this package.

Working units keep squares within float64's range: each column is multiplied by a power of two, its
*scale*, and each row by `root_scale` times the root of its weight. For ordinary data all are 1.
A double-double array has its high and its low parts along a first axis of length 2.
"""
