"""Inference by resampling."""
