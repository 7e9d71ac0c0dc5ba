"""Kernels that several estimator families share."""
