"""What surveys measure. Each statistic is a matrix that acts on C_ℓ."""
