"""Differentially private synthetic copies, whose levels nest.

Only `measuring` and `counting` read true rows, and each count passes through `budget`. All the rest
works from the stored noisy counts, and so can cost no privacy. `copies` is the way in, and
docs/explanation/synthetic.md gives the method.
"""
