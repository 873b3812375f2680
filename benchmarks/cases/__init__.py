"""Every case by name. Each is built on demand, from seeded data."""

from benchmarks.cases import bootstrap, density, regression

CASES = {
    "kde-grid": density.grid,
    "kde-exact": density.exact,
    "kde-select-plugin": density.select_plugin,
    "kde-select-cv": density.select_cv,
    "cv-gradient": regression.cv_gradient,
    "cv-select": regression.cv_select,
    "cv-large": regression.cv_large,
    "smooth-1d": regression.smooth_1d,
    "band": regression.band,
    "boot-mean": bootstrap.mean,
    "boot-median": bootstrap.median,
    "boot-bca": bootstrap.bca,
    "start": regression.start,
}
