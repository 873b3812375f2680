"""Noticing cross-validation on rows that a resampling scheme has copied."""

from typing import Any

import jax

from jaxnp._numerics.staging import is_traced

# Part of jit's cache key, so a statistic that the user has already compiled is traced again.
rows_are_copied = jax.make_user_context(default_value=False)


def may_hold_copies(data: Any) -> bool:
    """Whether `data` is a resample with repeated rows."""
    return rows_are_copied.value and is_traced(data)


def refuse_copied_rows(data: Any) -> None:
    """Raise if `data`, about to be cross-validated, is a resample with repeated rows."""
    if may_hold_copies(data):
        raise ValueError(
            "statistic cross-validates on resampled rows: a row that is left out is predicted by "
            "its own copies, and the bandwidth collapses. Use the weighted form: give the "
            "statistic a required parameter `weights` and pass it on, as in "
            "`lambda x, y, weights: jaxnp.local_polynomial(x, y, weights=weights).bandwidth`."
        )
