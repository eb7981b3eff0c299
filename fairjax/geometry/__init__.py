"""Distances that are accurate in float32, and DMix's choice of partners by them.

Vectors lie along the last axis, and the other axes broadcast. Duplicates are at distance exactly 0,
and they and zero vectors have finite gradients. The Poincaré ball has curvature −c, with c > 0.
"""

from fairjax.geometry.distances import (
    cosine_distance,
    distance_matrix,
    euclidean_distance,
    exp0,
    hyperbolic_distance,
    poincare_distance,
)
from fairjax.geometry.partners import (
    allowed_pairs,
    centre_and_scale,
    eligible_partners,
    ratio_matrix,
    sample_partners,
    shifted_ratios,
)

__all__ = [
    "allowed_pairs",
    "centre_and_scale",
    "cosine_distance",
    "distance_matrix",
    "eligible_partners",
    "euclidean_distance",
    "exp0",
    "hyperbolic_distance",
    "poincare_distance",
    "ratio_matrix",
    "sample_partners",
    "shifted_ratios",
]
