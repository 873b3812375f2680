"""Every case by name. Each is built on demand, from seeded data."""

from benchmarks.cases import bootstrap, density, regression, schemes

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
    "boot-independent": schemes.independent,
    "boot-stratified": schemes.stratified,
    "boot-cluster": schemes.cluster,
    "boot-moving": schemes.moving,
    "boot-circular": schemes.circular,
    "boot-stationary": schemes.stationary,
    "boot-bayesian": schemes.bayesian,
    "boot-parametric": schemes.parametric,
    "boot-residual": schemes.residual,
    "boot-wild": schemes.wild,
    "boot-subsample": schemes.subsample,
    "boot-million": schemes.million,
    "permute-samples": schemes.permute_samples,
    "permute-pairings": schemes.permute_pairings,
    "permute-signs": schemes.permute_signs,
    "start": regression.start,
}
