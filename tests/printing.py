"""What every fit and result promises about its text."""

import equinox as eqx
import jax
import numpy as np


def assert_prints(result):
    """In a few complete lines, without heavy work, and whatever stands in for its arrays."""
    text = repr(result)
    assert text == str(result)
    assert "?" not in text
    assert "f32[" not in text

    def check(other):
        lines = repr(other).splitlines()
        assert lines[0].startswith(type(result).__name__)
        assert len(lines) <= 12
        assert max(map(len, lines)) <= 100

    check(result)
    arrays, rest = eqx.partition(result, eqx.is_array)
    traced = jax.make_jaxpr(lambda arrays: check(eqx.combine(arrays, rest)))(arrays)
    assert str(traced).count(" = ") <= 8  # operations, nested ones too
    batch = eqx.combine(jax.tree.map(lambda a: np.stack([a] * 3), arrays), rest)
    assert "?" not in repr(batch)
    check(batch)
    check(eqx.filter_eval_shape(lambda: result))
    check(rest)
