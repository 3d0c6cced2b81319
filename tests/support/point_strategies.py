"""Hypothesis strategies for point clouds."""

import numpy as np
from hypothesis import strategies as st

point_clouds = st.builds(
    lambda seed, count, sigma: np.random.default_rng(seed).normal(0, sigma, (count, 3)).astype("f4"),
    st.integers(0, 99),
    st.integers(0, 300),
    st.sampled_from([0.5, 3, 5000]),
)
