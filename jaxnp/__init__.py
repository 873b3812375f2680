"""Nonparametric statistics in JAX."""
