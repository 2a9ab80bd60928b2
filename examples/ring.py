"""Sellentin's ring: points of zero mean whose variance is x² + y²."""

import numpy as np

DATA = np.resize([1.0, -1.0], 50)


def execute(block):
    variance = block["ring", "x"] ** 2 + block["ring", "y"] ** 2
    if variance == 0:
        return 1
    block["likelihoods", "ring_like"] = -np.sum(DATA**2 / variance + np.log(variance)) / 2
    block["data_vector", "ring_theory"] = np.zeros(len(DATA))
    block["data_vector", "ring_data"] = DATA
    block["data_vector", "ring_covariance"] = variance * np.eye(len(DATA))
    return 0
