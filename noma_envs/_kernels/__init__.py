"""Arithmetic and random streams that compile into kernels."""
