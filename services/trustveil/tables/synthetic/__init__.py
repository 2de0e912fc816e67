"""Differentially private synthetic copies, whose levels nest.

`measuring` is the only part that reads true rows, and `budget` the only one that draws noise for
them. All the rest works from the stored noisy counts, and so can cost no privacy. `copies` is the
way in; docs/explanation/synthetic.md gives the method and the proof.
"""
