"""Chains in CosmoSIS's text format."""

from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.files import reading
from shearlike.numerics.arrays import Array

BOOKKEEPING = ("prior", "like", "post", "weight", "log_weight")
WEIGHTED = ("nautilus", "dynesty", "multinest", "polychord")


class Chain(NamedTuple):
    """samples[row, parameter], with the varied parameters first.

    Nested samplers give `weights`. Otherwise the rows take turns among `walkers` Markov chains.
    """

    names: list[str]
    samples: Array
    varied: int
    limits: dict[str, tuple[float, float]]
    weights: Array | None
    walkers: int


def read_chain(path: str | Path) -> Chain:
    """Read the output of emcee, metropolis or a nested sampler."""
    with reading(path, "a CosmoSIS chain") as file:
        with file.open(encoding="utf-8-sig") as stream:
            header = [line.lstrip("#").strip() for line in takewhile(_is_comment, stream)]
        notes = dict(line.split("=", 1) for line in header[1:] if "=" in line and " = " not in line)
        sampler = notes.get("sampler")
        if sampler not in ("emcee", "metropolis", *WEIGHTED):
            raise InputError(
                f"its header gives the sampler as {sampler}. Pass the unedited output of emcee, "
                f"metropolis, {', '.join(WEIGHTED)}; cosmosis-postprocess reads the others."
            )
        columns = header[0].lower().split()
        table = np.loadtxt(file, ndmin=2, encoding="utf-8-sig")
        if table.shape[1] != len(columns) or len(table) < 100:
            raise InputError(
                f"it has a table of shape {table.shape}. Let the chain run for longer."
            )
        named = dict(zip(columns, table.T, strict=True))
        weights = named.get("weight")
        if "log_weight" in named:
            weights = np.exp(named["log_weight"] - named["log_weight"].max())
        names = [name for name in columns if name not in BOOKKEEPING]
        samples = np.column_stack([named[name] for name in names])
        walkers = int(notes["walkers"].split()[0]) if sampler == "emcee" else 1
        return Chain(names, samples, int(notes["n_varied"]), _limits(header), weights, walkers)


def _is_comment(line: str) -> bool:
    return line.startswith("#")


def _limits(header: list[str]) -> dict[str, tuple[float, float]]:
    """The prior ranges, from the copy of the values file that the header holds."""
    limits, section = {}, ""
    for line in header[header.index("START_OF_VALUES_INI") : header.index("END_OF_VALUES_INI")]:
        name, _, text = line.lower().partition("=")
        if line.startswith("["):
            section = line.strip("[]").lower()
        elif len(numbers := text.split()) > 1:
            limits[f"{section}--{name.strip()}"] = (float(numbers[0]), float(numbers[-1]))
    return limits
