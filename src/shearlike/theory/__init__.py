"""From n(z) and a cosmology to ξ± and its covariance."""
