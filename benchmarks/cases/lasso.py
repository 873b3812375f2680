"""The lasso. adelie needs NumPy 1, so it runs in the Python that `ADELIE_PYTHON` names."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from sklearn import linear_model

import jaxnp
from benchmarks.case import Case, Check, Peer, curve_gap
from benchmarks.peers import in_other_python, in_python, in_r
from benchmarks.timing import Timed, once

_ADELIE = """
import adelie
def job():
    options = dict(lmda_path=penalties, tol=float(tol), early_exit=False, progress_bar=False)
    return adelie.grpnet(np.asfortranarray(x), adelie.glm.gaussian(y), **options).betas.toarray()
"""
_GLMNET = """
dim(x) <- c(length(y), length(x) / length(y))
as.matrix(glmnet(x, y, lambda = penalties, standardize = FALSE, thresh = tol, maxit = 1e7)$beta)
"""


def _sample(n: int, p: int, common: float = 0) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(1)
    x = rng.normal(size=(n, p)) + common * rng.normal(size=(n, 1))
    return x, x[:, :20] @ rng.normal(size=20) + rng.normal(size=n)


def _path_case(
    job: str, x: np.ndarray, y: np.ndarray, tol: float, tolerance: float | None, speedup: float
) -> Case:
    """`tol` is the peers' threshold. Their worst duality gap must be no smaller than ours."""
    (n, p), centred = x.shape, y - y.mean()
    penalties = abs(centred @ x).max() / n * np.geomspace(1, 1e-2 if n < p else 1e-4, 100)

    def worst_gap(coefs: np.ndarray) -> float:
        coefs = np.reshape(coefs, (100, p)).astype(float)
        r = centred - coefs @ x.T
        r -= r.mean(1, keepdims=True)
        share, squares = np.minimum(1, n * penalties / abs(r @ x).max(1)), (r * r).sum(1) / 2
        primal = squares + n * penalties * abs(coefs).sum(1)
        return (1 - (share * (r @ centred) - share**2 * squares) / primal).max()

    def compare(ours: np.ndarray, theirs: np.ndarray) -> list[Check]:
        gaps = worst_gap(ours), worst_gap(theirs)
        what = "our worst relative duality gap, {:.1e}, over the peer's, {:.1e}".format(*gaps)
        return [Check(what, gaps[0] / gaps[1], 1)]

    def by_scikit_learn() -> np.ndarray:
        columns = np.subtract(x, x.mean(0), order="F")
        return linear_model.lasso_path(columns, centred, alphas=penalties, tol=1e-5, copy_X=False)[
            1
        ].T

    inputs = {"x": x, "y": y, "penalties": penalties, "tol": tol}
    peers = [
        Peer("adelie", in_other_python("ADELIE_PYTHON", _ADELIE, **inputs), compare),
        Peer("glmnet", in_r("glmnet", _GLMNET, **inputs), compare),
    ]
    if n > p:
        peers.append(Peer("scikit-learn", in_python("sklearn", lambda: by_scikit_learn), compare))
    return Case(job, lambda: jaxnp.lasso_path(x, y, tolerance=tolerance).coefs, peers, speedup)


def path() -> Case:
    return _path_case("100 penalties, 1,000 by 5,000", *_sample(1000, 5000), 1e-12, None, 2)


def loose_path() -> Case:
    return _path_case(
        "the same, at the peers' default accuracy", *_sample(1000, 5000), 1e-7, 0.01, 2
    )


def correlated() -> Case:
    return _path_case("the same, with correlations of 1/2", *_sample(1000, 5000, 1), 1e-7, 0.01, 2)


def tall() -> Case:
    return _path_case("100 penalties, 100,000 by 200", *_sample(100_000, 200), 1e-7, None, 1)


def wide() -> Case:
    return _path_case("100 penalties, 200 by 100,000", *_sample(200, 100_000), 1e-12, None, 1)


def cross_validated() -> Case:
    (x, y), folds = _sample(1000, 5000), np.arange(1000) % 10 + 1
    code = """
    dim(x) <- c(1000, 5000)
    as.vector(coef(cv.glmnet(x, y, foldid = folds, standardize = FALSE), s = "lambda.min"))[-1]
    """

    def compare(ours: np.ndarray, theirs: np.ndarray) -> list[Check]:
        return [Check("gap between the coefficients, over range", curve_gap(ours, theirs), 2e-3)]

    peer = Peer("cv.glmnet", in_r("glmnet", code, x=x, y=y, folds=folds), compare)
    return Case("10 folds, 1,000 by 5,000", lambda: jaxnp.lasso(x, y, folds=folds).coef, [peer], 5)


def resampled(count: int = 100, place: Callable[..., Any] = np.asarray, speedup: float = 2) -> Case:
    """`place` puts our data where they start. The peer's time is scaled up from 100 fits."""
    x, y = _sample(1000, 5000)
    counts = np.random.default_rng(0).multinomial(1000, np.full(1000, 1e-3), count).astype(float)
    inputs = place(x), place(counts)
    fits = jax.jit(jax.vmap(lambda x, w: jaxnp.lasso(x, y, penalty=0.2, weights=w).coef, (None, 0)))

    def loop() -> Timed:
        seconds, coefs = once(
            lambda: np.stack([linear_model.Lasso(0.2).fit(x, y, w).coef_ for w in counts[:100]])
        )
        return Timed(seconds * count / 100, coefs)

    def compare(ours: np.ndarray, theirs: np.ndarray) -> list[Check]:
        gap = curve_gap(ours[:100], theirs)
        return [Check("gap between the coefficients, over range", gap, 1e-3)]

    job, peer = f"{count:,} weighted lassos, 1,000 by 5,000", "a loop over scikit-learn"
    return Case(job, lambda: fits(*inputs), [Peer(peer, loop, compare)], speedup)
