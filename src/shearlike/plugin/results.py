"""The results that a likelihood leaves in the block."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from cosmosis.datablock import DataBlock

from shearlike.errors import InputError
from shearlike.likelihood.model import Evaluation, Likelihood
from shearlike.numerics.arrays import Array
from shearlike.plugin.internals import add_numbers, write_rows, write_scalars

LIKELIHOODS, DATA_VECTOR = "likelihoods", "data_vector"
DRAWS_AT_ONCE = 100

_requested = ContextVar("matrices", default=False)


@contextmanager
def matrices_requested(wanted: bool) -> Iterator[None]:
    """For a sampler that needs the covariance only now and then."""
    token = _requested.set(wanted)
    try:
        yield
    finally:
        _requested.reset(token)


class ResultWriter:
    """Writes ln L and the vectors, and with `matrices` what the fisher and abc samplers read."""

    def __init__(self, name: str, *, matrices: bool) -> None:
        self._name, self._matrices = name, matrices
        self._random = np.random.default_rng()
        self._draws: list[Array] = []

    def __call__(self, block: DataBlock, likelihood: Likelihood, result: Evaluation) -> None:
        name = self._name
        if add_numbers(block, LIKELIHOODS, {f"{name}_like": result.log_likelihood}):
            raise InputError(f"there is already a likelihood called '{name}'. Set like_name.")
        sizes = {f"{name}_chi2": float(result.chi2), f"{name}_n": len(result.theory)}
        write_scalars(block, DATA_VECTOR, sizes)
        vectors = [result.theory, likelihood.data]
        write_rows(block, DATA_VECTOR, [f"{name}_theory", f"{name}_data"], vectors)
        if self._matrices or _requested.get():
            covariance, precision = likelihood.covariance, likelihood.inverse_covariance
            block.put_double_array_nd(DATA_VECTOR, f"{name}_covariance", covariance)
            block.put_double_array_nd(DATA_VECTOR, f"{name}_inverse_covariance", precision)
        if self._matrices:
            self._draws = self._draws or list(likelihood.sample(self._random, DRAWS_AT_ONCE))
            simulation = result.theory + self._draws.pop()
            block.put_double_array_1d(DATA_VECTOR, f"{name}_simulation", simulation)
