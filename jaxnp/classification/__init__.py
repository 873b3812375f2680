"""Classifiers."""

from jaxnp.classification._bayes import BayesRule, bayes_rule
from jaxnp.classification._boost import Boost, boost
from jaxnp.classification._classifier import Classifier
from jaxnp.classification._empirical_risk import EmpiricalRiskMinimizer, minimize_empirical_risk
from jaxnp.classification._lda import LinearDiscriminant, lda
from jaxnp.classification._plug_in import KernelClassifier, kernel_classifier
from jaxnp.classification._stumps import Stumps, stumps
from jaxnp.classification._svm import SupportVectorMachine, svm

__all__ = [
    "BayesRule",
    "Boost",
    "Classifier",
    "EmpiricalRiskMinimizer",
    "KernelClassifier",
    "LinearDiscriminant",
    "Stumps",
    "SupportVectorMachine",
    "bayes_rule",
    "boost",
    "kernel_classifier",
    "lda",
    "minimize_empirical_risk",
    "stumps",
    "svm",
]
