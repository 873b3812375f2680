"""The one resampling loop."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Key, UInt32

from jaxnp._numerics.devices import ONE_DEVICE, Devices
from jaxnp._numerics.draws import threefry_key


def replicate(
    draw: Callable[..., Any],
    key: Key[Array, ""] | None,
    n_resamples: int,
    batch_size: int,
    first: UInt32[Array, ""] | int = 0,
    devices: Devices = ONE_DEVICE,
    *common: Any,
) -> Any:
    """`draw(fold_in(key, i))`, or with no key `draw(i)`, for `n_resamples` numbers from `first`.

    Each device takes `batch_size` at a time. A replicate depends on its number alone, so neither
    the batch size nor the devices change a result. `draw` is also passed the `common` arrays.
    """
    numbers = jnp.arange(n_resamples, dtype=jnp.uint32) + jnp.asarray(first, jnp.uint32)
    if key is None:
        return devices.map(draw, numbers.astype(jnp.int32), batch_size, *common)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(threefry_key(key), numbers)
    return devices.map(
        lambda words, *rest: draw(jax.random.wrap_key_data(words, impl="threefry2x32"), *rest),
        jax.random.key_data(keys),
        batch_size,
        *common,
    )
