"""Sparse rows and the array helpers that the formulas share."""
