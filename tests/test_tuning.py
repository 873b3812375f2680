import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxnp
from tests.oracles import assert_close

pytestmark = pytest.mark.usefixtures("quick_compile")


def amise(h, a=1.0, b=16.0):
    """Least at (b / 2a)^(1/3)."""
    return a * h**2 + b / h


@pytest.mark.parametrize("init", [1e-6, 1.0, 2.0, 1e6])
def test_finds_the_minimum_from_afar(init):
    result = jaxnp.tune(amise, init)
    assert_close([result.params, result.value], [2, 12], 1e-5)
    assert result.converged
    assert not result.at_bound


@pytest.mark.parametrize(("unit", "size"), [(1e-9, 1e-18), (1e9, 1e18)])
def test_units_do_not_matter(unit, size):
    result = jaxnp.tune(lambda h: size * amise(h / unit), unit)
    assert_close(result.params, 2 * unit, 1e-4)


def test_a_curved_valley_in_a_pytree():
    def rosenbrock(p):
        a, b = jnp.log(p["a"]), jnp.log(p["b"])
        return (100 * (b - a**2) ** 2 + (1 - a) ** 2).sum()

    result = jaxnp.tune(rosenbrock, {"a": 0.3, "b": np.array([2.0, 1.0])})
    assert result.converged
    assert_close([result.params["a"], *result.params["b"]], [np.e] * 3, 2e-3)


def test_bounds_hold_and_carry_the_gradient():
    def tuned(high):
        result = jaxnp.tune(
            lambda p: amise(p[0]) + amise(p[1] / p[0]), [1.0, 1.0], bounds=(None, [high, None])
        )
        return result.params[1], result

    gradient, result = jax.grad(tuned, has_aux=True)(1.5)
    assert_close(result.params, [1.5, 3], 1e-4)
    assert result.at_bound
    assert result.converged
    assert_close(gradient, 2, 1e-3)


def test_derivatives_are_implicit_in_both_modes_and_under_vmap():
    def tuned(b):
        result = jaxnp.tune(lambda h: amise(h, b=b), 1.0)
        return jnp.stack([result.params, result.value])

    b = np.array([2.0, 16.0])
    h = (b / 2) ** (1 / 3)
    for mode in (jax.jacfwd, jax.jacrev):
        assert_close(jax.jit(jax.vmap(mode(tuned)))(b), np.stack([h / (3 * b), 1 / h], 1), 1e-4)


def test_any_optax_optimizer():
    for optimizer in (optax.adam(0.05), optax.lbfgs()):
        result = jaxnp.tune(amise, 1.0, optimizer=optimizer)
        assert result.converged
        assert_close(result.params, 2, 1e-3)


def test_running_out_of_steps_warns():
    with pytest.warns(RuntimeWarning, match="before it reached a minimum"):
        result = jaxnp.tune(amise, 1e6, max_steps=3)
    assert not result.converged
    assert result.optimality_gap > 0


@pytest.mark.parametrize(
    ("criterion", "init", "bounds", "message"),
    [
        (amise, -1.0, None, "init has 1 zero, negative"),
        (amise, 1.0, (3, 2), "low <= high"),
        (amise, 1.0, 3, "a pair"),
        (amise, np.ones(2), None, "one real number"),
        (lambda h: jnp.log(-h), 1.0, None, "not finite"),
    ],
)
def test_bad_input(criterion, init, bounds, message):
    with pytest.raises(ValueError, match=message):
        jaxnp.tune(criterion, init, bounds=bounds)


def test_traced_bad_input_gives_nan():
    result = jax.jit(lambda init: jaxnp.tune(amise, init))(-1.0)
    assert np.isnan(result.params)
    assert not result.converged


@pytest.mark.parametrize("far", [200, 2000])
def test_a_stiff_parameter_does_not_hide_a_soft_one(far):
    result = jaxnp.tune(lambda h: (h[0] - 3) ** 2 + (h[1] - far) ** 2, np.ones(2))
    np.testing.assert_allclose(result.params, [3, far], rtol=3e-3)


def test_running_off_to_zero_is_not_convergence():
    with pytest.warns(RuntimeWarning):
        assert not jaxnp.tune(lambda h: h, 1.0).converged


def test_a_fresh_criterion_over_new_data_compiles_nothing(caplog):
    def tuned(x):
        return jaxnp.tune(lambda h: jaxnp.kde(x, bandwidth=h).cv_score(), 0.5).params

    x = np.random.default_rng(0).normal(size=30)
    first = tuned(x)
    with jax.log_compiles():
        doubled = tuned(2 * x)
    assert not [record for record in caplog.records if "Compiling" in record.message]
    np.testing.assert_allclose(doubled, 2 * first, 1e-3)
