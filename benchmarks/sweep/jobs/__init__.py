"""What is timed. A job's name starts with that of the public function that it calls."""

from benchmarks.sweep.jobs import (
    density,
    formulas,
    layers,
    machines,
    multitest,
    regression,
    resampling,
    sparse,
    theory,
)

_TOPICS = density, regression, machines, sparse, resampling, multitest, theory, formulas, layers
JOBS = {name: job for topic in _TOPICS for name, job in topic.JOBS.items()}
