"""The memory that compiled code plans to use."""

import jax


def plans_a_few_blocks(lowered, bytes_on_cpu):
    """An accelerator's blocks are 128 times a CPU's, so it has a limit of its own."""
    limit = bytes_on_cpu if jax.default_backend() == "cpu" else 2**30
    return lowered.compile().memory_analysis().temp_size_in_bytes < limit
