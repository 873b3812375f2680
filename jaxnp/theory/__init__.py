"""The risk of an estimator, and how far that is from the best possible."""

from jaxnp.theory._codes import hypercube, varshamov_gilbert
from jaxnp.theory._complexity import (
    GaussianComplexity,
    critical_radius,
    dudley_integral,
    gaussian_complexity,
)
from jaxnp.theory._divergences import (
    affinity,
    chi_square_divergence,
    hellinger_squared,
    kl_divergence,
    normal_kl,
    product_chi_square,
    product_hellinger_squared,
    product_kl,
    total_variation,
)
from jaxnp.theory._edgeworth import edgeworth_cdf
from jaxnp.theory._ellipsoid import SobolevEllipsoid
from jaxnp.theory._families import Bumps, Family, Staircase, bump, bumps
from jaxnp.theory._hypotheses import assouad, fano, le_cam, yang_barron
from jaxnp.theory._inequalities import (
    LowerBound,
    assouad_bound,
    fano_bound,
    le_cam_bound,
    yang_barron_bound,
)
from jaxnp.theory._laws import Normals
from jaxnp.theory._packing import greedy_cover, greedy_packing
from jaxnp.theory._problems import (
    FamilyBound,
    ParametricBound,
    bernoulli_bound,
    holder_regression_bound,
    l2_density_bound,
    linear_model_bound,
    lipschitz_regression_bound,
    monotone_regression_bound,
    normal_mean_bound,
    pointwise_density_bound,
    sup_norm_regression_bound,
)
from jaxnp.theory._rates import (
    critical_radius_rate,
    kernel_order,
    minimax_rate,
    rate_optimal_bandwidth,
    rate_optimal_terms,
)
from jaxnp.theory._risk import RiskCurve, risk_curve
from jaxnp.theory._smoothers import SmootherRisk, linear_smoother_risk, weight_bound
from jaxnp.theory._tradeoff import (
    Tradeoff,
    kde_amise,
    kde_amse,
    kde_mise_bound,
    kde_mse_bound,
    local_polynomial_mise_bound,
    local_polynomial_mse_bound,
)

__all__ = [
    "Bumps",
    "Family",
    "FamilyBound",
    "GaussianComplexity",
    "LowerBound",
    "Normals",
    "ParametricBound",
    "RiskCurve",
    "SmootherRisk",
    "SobolevEllipsoid",
    "Staircase",
    "Tradeoff",
    "affinity",
    "assouad",
    "assouad_bound",
    "bernoulli_bound",
    "bump",
    "bumps",
    "chi_square_divergence",
    "critical_radius",
    "critical_radius_rate",
    "dudley_integral",
    "edgeworth_cdf",
    "fano",
    "fano_bound",
    "gaussian_complexity",
    "greedy_cover",
    "greedy_packing",
    "hellinger_squared",
    "holder_regression_bound",
    "hypercube",
    "kde_amise",
    "kde_amse",
    "kde_mise_bound",
    "kde_mse_bound",
    "kernel_order",
    "kl_divergence",
    "l2_density_bound",
    "le_cam",
    "le_cam_bound",
    "linear_model_bound",
    "linear_smoother_risk",
    "lipschitz_regression_bound",
    "local_polynomial_mise_bound",
    "local_polynomial_mse_bound",
    "minimax_rate",
    "monotone_regression_bound",
    "normal_kl",
    "normal_mean_bound",
    "pointwise_density_bound",
    "product_chi_square",
    "product_hellinger_squared",
    "product_kl",
    "rate_optimal_bandwidth",
    "rate_optimal_terms",
    "risk_curve",
    "sup_norm_regression_bound",
    "total_variation",
    "varshamov_gilbert",
    "weight_bound",
    "yang_barron",
    "yang_barron_bound",
]
