"""What is timed: each function's default call, and the same job in other libraries."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize, stats
from scipy.spatial.distance import pdist
from sklearn import decomposition, discriminant_analysis, linear_model, model_selection, neighbors
from sklearn.ensemble import AdaBoostClassifier
from sklearn.isotonic import IsotonicRegression
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import jaxnp
from benchmarks.sweep import data
from jaxnp import classification, multitest, resampling, rkhs, sparse, theory

KEY = jax.random.key(0)
N_POINTS = 100


class R(NamedTuple):
    """Code that sees the data as the flat vectors x and y."""

    package: str
    code: str


class Job(NamedTuple):
    """It runs on `data` of 200 rows, of `large`, and of ten times that.

    Attributes:
        adapter: The class in `jaxnp.sklearn` that does the same job, and its arguments.
        slope: Which of the data to differentiate in, if the result is continuous.
    """

    data: Callable[[int], data.Data]
    large: int
    ours: Callable[..., Any]
    peers: Mapping[str, Callable[..., Any] | R]
    adapter: tuple[str, dict[str, Any]] | None = None
    slope: int | None = -1


def _at_rows(estimator: Callable[..., Any], *options: Any, **keywords: Any) -> Callable[..., Any]:
    return lambda x, *rest: estimator(x, *rest, *options, **keywords)(x[:N_POINTS])


def _fitted(model: Any, method: str = "predict") -> Callable[..., Any]:
    def run(x: np.ndarray, *y: np.ndarray) -> np.ndarray:
        x = x.reshape(len(x), -1)
        return getattr(model.fit(x, *y), method)(x[:N_POINTS])

    return run


def _median_gamma(x: np.ndarray) -> float:
    return 0.5 / np.median(pdist(x[:256], "sqeuclidean"))


def _kernel_model(kind: Any, method: str, *options: Any, **keywords: Any) -> Callable[..., Any]:
    def run(x: np.ndarray, *y: np.ndarray) -> np.ndarray:
        model = kind(*options, kernel="rbf", gamma=_median_gamma(x), **keywords)
        return _fitted(model, method)(x, *y)

    return run


def _searched(model: Any, **grid: Any) -> Callable[..., Any]:
    return _fitted(model_selection.GridSearchCV(model, grid))


def _interval(statistic: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: jaxnp.bootstrap(statistic, x, key=KEY).confidence_interval.low


def _scipy_interval(statistic: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: stats.bootstrap((x,), statistic, batch=max(1, 200_000 // len(x)))


def _difference(a: Any, b: Any, axis: int = -1) -> Any:
    return a.mean(axis) - b.mean(axis)


def _weighted_mean(x: Any, weights: Any) -> Any:
    return jnp.average(x, weights=weights)


def _band(x: Any, y: Any) -> Any:
    fit = jaxnp.local_polynomial(x, y, bandwidth=0.3)
    return jaxnp.confidence_band(fit, x[:N_POINTS], key=KEY).low


def _linear_program(x: np.ndarray, y: np.ndarray) -> Any:
    return optimize.linprog(np.ones(2 * x.shape[1]), A_eq=np.c_[x, -x], b_eq=y).x


def _locpoly(degree: int) -> R:
    return R("KernSmooth", f"locpoly(x, y, degree = {degree}, bandwidth = dpill(x, y))$y")


_BAND = """
residuals <- y - approx(locpoly(x, y, degree = 2, bandwidth = 0.3), xout = x)$y
residuals[is.na(residuals)] <- 0
replicate(2000, locpoly(x, residuals * sign(runif(length(x)) - 0.5), degree = 2, bandwidth = 0.3)$y)
"""
_DESIGN = "matrix(x, length(y)), y"
_SKLEARN, _SCIPY = "scikit-learn", "SciPy"

JOBS = {
    "kde": Job(
        data.column,
        10**5,
        _at_rows(jaxnp.kde),
        {"R density": R("stats", 'density(x, bw = "SJ")$y')},
        ("KernelDensity", {}),
    ),
    "kde, 3 columns": Job(
        data.columns,
        10**4,
        _at_rows(jaxnp.kde, bandwidth="scott"),
        {_SCIPY: lambda x: stats.gaussian_kde(x.T)(x[:N_POINTS].T)},
        ("KernelDensity", {"bandwidth": "scott"}),
    ),
    "ecdf": Job(
        data.column,
        10**5,
        _at_rows(jaxnp.ecdf),
        {_SCIPY: lambda x: stats.ecdf(x).cdf.evaluate(x[:N_POINTS])},
        slope=None,
    ),
    "quantile": Job(
        data.column,
        10**5,
        lambda x: jaxnp.quantile(x, [0.1, 0.5, 0.9]),
        {"NumPy": lambda x: np.quantile(x, [0.1, 0.5, 0.9], method="averaged_inverted_cdf")},
    ),
    "grenander": Job(data.column, 10**5, _at_rows(jaxnp.grenander), {}),
    "local_polynomial": Job(
        data.curve,
        10**5,
        _at_rows(jaxnp.local_polynomial),
        {"R dpill, locpoly": _locpoly(1)},
        ("LocalPolynomial", {}),
    ),
    "nadaraya_watson": Job(
        data.curve,
        10**5,
        _at_rows(jaxnp.nadaraya_watson),
        {"R dpill, locpoly": _locpoly(0)},
        ("LocalPolynomial", {"degree": 0}),
    ),
    "series": Job(data.curve, 10**5, _at_rows(jaxnp.series), {}, ("Series", {})),
    "smoothing_spline": Job(
        data.curve,
        10**5,
        _at_rows(jaxnp.smoothing_spline),
        {"R smooth.spline": R("stats", "predict(smooth.spline(x, y), x[1:100])$y")},
        ("SmoothingSpline", {}),
    ),
    "partially_linear": Job(
        data.with_covariates, 10**4, lambda *d: jaxnp.partially_linear(*d).coef, {}, slope=1
    ),
    "isotonic": Job(
        data.curve,
        10**5,
        _at_rows(jaxnp.isotonic),
        {_SKLEARN: _fitted(IsotonicRegression())},
        ("Isotonic", {}),
    ),
    "constrained_least_squares": Job(
        data.curve,
        10**4,
        _at_rows(jaxnp.constrained_least_squares),
        {},
        ("ConstrainedLeastSquares", {}),
    ),
    "kernel_ridge": Job(
        data.surface,
        2000,
        _at_rows(jaxnp.kernel_ridge),
        {
            "GridSearchCV": _searched(
                KernelRidge(kernel="rbf"), alpha=[0.01, 0.1, 1], gamma=[0.03, 0.1, 0.3]
            )
        },
        ("KernelRidge", {}),
    ),
    "kernel_pca": Job(
        functools.partial(data.columns, d=10),
        2000,
        _at_rows(jaxnp.kernel_pca, 5),
        {_SKLEARN: _kernel_model(decomposition.KernelPCA, "transform", 5, eigen_solver="arpack")},
        ("KernelPCA", {"n_components": 5}),
    ),
    "gram": Job(
        functools.partial(data.columns, d=10),
        10**4,
        lambda x: rkhs.gram(rkhs.RBF(3.0), x, x[:N_POINTS]),
        {_SKLEARN: lambda x: rbf_kernel(x, x[:N_POINTS], 1 / 18)},
    ),
    "svm": Job(
        data.classes,
        3000,
        _at_rows(jaxnp.svm),
        {"libsvm": _kernel_model(SVC, "decision_function")},
        ("SVM", {}),
        0,
    ),
    "lda": Job(
        data.classes,
        10**5,
        _at_rows(jaxnp.lda),
        {_SKLEARN: _fitted(discriminant_analysis.LinearDiscriminantAnalysis("lsqr"))},
        ("LDA", {}),
        0,
    ),
    "kernel_classifier": Job(
        functools.partial(data.classes, d=3),
        2000,
        _at_rows(jaxnp.kernel_classifier),
        {
            "GridSearchCV, neighbours": _searched(
                neighbors.KNeighborsClassifier(), n_neighbors=[3, 10, 30]
            )
        },
        ("KernelClassifier", {}),
        0,
    ),
    "boost": Job(
        data.classes,
        10**4,
        lambda x, labels: jaxnp.boost(classification.stumps(x)(x), labels, radius=5.0).coef,
        {"AdaBoost": _fitted(AdaBoostClassifier())},
        slope=None,
    ),
    "lasso": Job(
        data.linear,
        10**4,
        _at_rows(jaxnp.lasso),
        {
            _SKLEARN: _fitted(linear_model.LassoCV(cv=10)),
            "R glmnet": R("glmnet", f"cv.glmnet({_DESIGN}, standardize = FALSE)$cvm"),
        },
        ("Lasso", {}),
    ),
    "lasso_path": Job(
        data.linear,
        10**4,
        lambda x, y: jaxnp.lasso_path(x, y).coefs,
        {
            _SKLEARN: lambda x, y: linear_model.lasso_path(x - x.mean(0), y - y.mean())[1],
            "R glmnet": R("glmnet", f"glmnet({_DESIGN}, standardize = FALSE)$lambda"),
        },
    ),
    "ridge": Job(
        data.linear,
        10**4,
        _at_rows(jaxnp.ridge),
        {_SKLEARN: _fitted(linear_model.RidgeCV(np.geomspace(1e-3, 1e4, 30)))},
        ("Ridge", {}),
    ),
    "best_subset": Job(
        functools.partial(data.linear, d=20), 10**4, _at_rows(jaxnp.best_subset, 4), {}
    ),
    "basis_pursuit": Job(
        data.underdetermined,
        400,
        lambda x, y: jaxnp.basis_pursuit(x, y).coef,
        {"SciPy HiGHS": _linear_program},
    ),
    "incoherence": Job(data.linear, 10**4, lambda x, y: sparse.incoherence(x), {}, slope=0),
    "bootstrap, mean": Job(
        data.column, 10**4, _interval(jnp.mean), {_SCIPY: _scipy_interval(np.mean)}
    ),
    "bootstrap, median": Job(
        data.column, 10**4, _interval(jnp.median), {_SCIPY: _scipy_interval(np.median)}
    ),
    "confidence_band": Job(data.curve, 10**4, _band, {"R locpoly": R("KernSmooth", _BAND)}),
    "permutation_test": Job(
        data.two_samples,
        10**4,
        lambda *d: jaxnp.permutation_test(_difference, d, key=KEY, kind="samples").pvalue,
        {_SCIPY: lambda *d: stats.permutation_test(d, _difference, batch=200).pvalue},
        slope=None,
    ),
    "jackknife": Job(data.column, 10**3, lambda x: jaxnp.jackknife(jnp.std, x).standard_error, {}),
    "influence": Job(data.column, 10**5, lambda x: jaxnp.influence(_weighted_mean, x).values, {}),
    "two_means_test": Job(
        data.two_samples,
        10**5,
        lambda *d: resampling.two_means_test(*d, key=KEY).pvalue,
        {},
        slope=None,
    ),
    "block_length": Job(data.column, 10**5, resampling.block_length, {}, slope=None),
    "adjust": Job(
        data.p_values,
        10**5,
        multitest.adjust,
        {_SCIPY: stats.false_discovery_control, "R p.adjust": R("stats", 'p.adjust(x, "BH")')},
    ),
    "reject": Job(
        data.p_values,
        10**5,
        multitest.reject,
        {"R p.adjust": R("stats", 'p.adjust(x, "BH") <= 0.05')},
        slope=None,
    ),
    "global_test": Job(
        data.p_values,
        10**5,
        lambda p: multitest.global_test(p.clip(1e-30)).statistic,
        {_SCIPY: lambda p: stats.combine_pvalues(p.clip(1e-30)).pvalue},
    ),
    "two_sample_t": Job(
        data.two_groups,
        10**4,
        lambda a, b: multitest.two_sample_t(a, b).pvalue,
        {_SCIPY: lambda a, b: stats.ttest_ind(a, b).pvalue},
    ),
    "max_t": Job(
        data.two_groups, 2000, functools.partial(multitest.max_t, key=KEY), {}, slope=None
    ),
    "ks_test": Job(
        data.two_samples,
        10**5,
        lambda a, b: multitest.ks_test(a, b).pvalue,
        {_SCIPY: lambda a, b: stats.ks_2samp(a, b).pvalue},
        slope=None,
    ),
    "local_fdr": Job(data.z_values, 10**5, _at_rows(multitest.local_fdr), {}),
    "kl_divergence": Job(data.probabilities, 10**5, theory.kl_divergence, {_SCIPY: stats.entropy}),
    "greedy_packing": Job(
        data.columns, 10**4, lambda x: theory.greedy_packing(x, 1.0).sum(), {}, slope=None
    ),
    "tune": Job(
        data.curve,
        10**4,
        lambda x, y: (
            jaxnp.tune(lambda h: jaxnp.local_polynomial(x, y, bandwidth=h).cv_score(), 0.5).params
        ),
        {},
    ),
}
