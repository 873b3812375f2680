"""Kernel classifiers that minimise a penalised loss of the margin."""

from jaxnp.classification._svm.fit import SupportVectorMachine, svm

__all__ = ["SupportVectorMachine", "svm"]
