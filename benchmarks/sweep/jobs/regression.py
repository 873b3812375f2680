"""Smoothers and shape-constrained fits."""

from typing import Any

from sklearn.isotonic import IsotonicRegression

import jaxnp
from benchmarks.sweep import data
from benchmarks.sweep.job import N_POINTS, SKLEARN, Job, R, at_rows, fitted


def _locpoly(degree: int) -> R:
    return R("KernSmooth", f"locpoly(x, y, degree = {degree}, bandwidth = dpill(x, y))$y")


def _local(x: Any, y: Any, **options: Any) -> Any:
    return jaxnp.local_polynomial(x, y, bandwidth=0.3, **options)


JOBS = {
    "local_polynomial": Job(
        data.curve,
        10**5,
        at_rows(jaxnp.local_polynomial),
        {"R dpill, locpoly": _locpoly(1)},
        ("LocalPolynomial", {}),
    ),
    "nadaraya_watson": Job(
        data.curve,
        10**5,
        at_rows(jaxnp.nadaraya_watson),
        {"R dpill, locpoly": _locpoly(0)},
        ("LocalPolynomial", {"degree": 0}),
    ),
    "series": Job(data.curve, 10**5, at_rows(jaxnp.series), {}, ("Series", {})),
    "smoothing_spline": Job(
        data.curve,
        10**5,
        at_rows(jaxnp.smoothing_spline),
        {"R smooth.spline": R("stats", "predict(smooth.spline(x, y), x[1:100])$y")},
        ("SmoothingSpline", {}),
    ),
    "partially_linear": Job(
        data.with_covariates, 10**4, lambda *d: jaxnp.partially_linear(*d).coef, {}, slope=1
    ),
    "isotonic": Job(
        data.curve,
        10**5,
        at_rows(jaxnp.isotonic),
        {SKLEARN: fitted(IsotonicRegression())},
        ("Isotonic", {}),
    ),
    "constrained_least_squares": Job(
        data.curve,
        10**4,
        at_rows(jaxnp.constrained_least_squares),
        {},
        ("ConstrainedLeastSquares", {}),
    ),
    "tune": Job(
        data.curve,
        10**4,
        lambda x, y: (
            jaxnp.tune(lambda h: jaxnp.local_polynomial(x, y, bandwidth=h).cv_score(), 0.5).params
        ),
        {},
    ),
    "smoothing_spline.standard_error": Job(
        data.curve,
        10**4,
        lambda x, y: jaxnp.smoothing_spline(x, y, penalty=1.0).standard_error(x[:N_POINTS]),
        {},
    ),
    "local_polynomial.fitted": Job(
        data.curve,
        10**5,
        lambda x, y: _local(x, y).fitted(),
        {"R locpoly": R("KernSmooth", "approx(locpoly(x, y, bandwidth = 0.3), xout = x)$y")},
    ),
    "local_polynomial.fitted, Epanechnikov": Job(
        data.curve, 10**4, lambda x, y: _local(x, y, kernel="epanechnikov").fitted(), {}
    ),
    "local_polynomial.standard_error": Job(
        data.curve, 10**4, lambda x, y: _local(x, y).standard_error(x[:N_POINTS]), {}
    ),
}
