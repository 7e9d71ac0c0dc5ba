"""Histogram gradient boosting.

`binning` cuts each column into at most 256 bins. In each round `objectives` gives every row a
gradient and a hessian, and `grower` fits a tree to them leaf by leaf: `histograms` sums them by
bin for the smaller child of a split, the larger being the parent's less that, and `splitting`
finds the best cut. `booster` drives the rounds, and `estimators` are the public classes.

Gradients are summed as 64-bit fixed-point numbers. Integer sums are exact in any order, so the
subtraction loses nothing and threads may share out the rows as they like.
"""
