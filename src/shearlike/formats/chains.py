"""Chains in CosmoSIS's text format."""

from configparser import ConfigParser
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.files import reading
from shearlike.numerics.arrays import Array

BOOKKEEPING = ("prior", "like", "post", "weight", "log_weight", "old_post")
MARKOV = ("emcee", "zeus", "metropolis")
WEIGHTED = ("nautilus", "dynesty", "multinest", "polychord")
FEWEST_ROWS = 100


class Chain(NamedTuple):
    """samples[row, parameter], with the varied parameters first.

    Nested samplers give `weights`. Otherwise the rows take turns among `walkers` Markov chains.
    `posterior` is each row's ln P. `settings` has the text of the `params`, `values` and `priors`
    files that the chain was run with, and `fixed` the values that were not varied.
    """

    names: list[str]
    samples: Array
    varied: int
    limits: dict[str, tuple[float, float]]
    weights: Array | None
    walkers: int
    posterior: Array
    method: str
    settings: dict[str, str]
    fixed: dict[str, float]


def read_chain(path: str | Path) -> Chain:
    """Read the output of a Markov-chain or nested sampler, which may still be running."""
    with reading(path, "a CosmoSIS chain") as file:
        with file.open(encoding="utf-8-sig") as stream:
            header = list(takewhile(lambda line: line.startswith("#"), stream))
        plain = (line.strip("#\n") for line in header[1:] if not line.startswith("##"))
        notes = dict(line.split("=", 1) for line in plain if "=" in line)
        sampler = notes.get("sampler")
        if sampler not in (*MARKOV, *WEIGHTED):
            raise InputError(
                f"its header gives the sampler as {sampler}. Pass the unedited output of dali, "
                f"hmc, {', '.join(MARKOV + WEIGHTED)}; cosmosis-postprocess reads the others."
            )
        columns = header[0].lstrip("#").lower().split()
        with file.open(encoding="utf-8-sig") as stream:
            table = np.loadtxt((line for line in stream if line.endswith("\n")), ndmin=2)
        if table.shape[1] != len(columns) or len(table) < FEWEST_ROWS:
            raise InputError(
                f"it has a table of shape {table.shape}. Let the chain run for longer."
            )
        named = dict(zip(columns, table.T, strict=True))
        weights = named.get("weight")
        if "log_weight" in named:
            weights = np.exp(named["log_weight"] - named["log_weight"].max())
        names = [name for name in columns if name not in BOOKKEEPING]
        settings = {name: _embedded(header, name) for name in ("params", "values", "priors")}
        values = _values(settings["values"])
        return Chain(
            names,
            np.column_stack([named[name] for name in names]),
            int(notes["n_varied"]),
            {name: (own[0], own[-1]) for name, own in values.items() if len(own) > 1},
            weights,
            int(notes.get("walkers", "1").split()[0]),
            named["post"],
            notes.get("method", sampler) if sampler == "metropolis" else sampler,
            settings,
            {name: own[0] for name, own in values.items() if len(own) == 1},
        )


def _embedded(header: list[str], name: str) -> str:
    # One space follows the marks; more than that continues an option's value.
    lines = [line.removeprefix("##").removeprefix(" ").rstrip() for line in header]
    start, end = (lines.index(f"{word}_OF_{name.upper()}_INI") for word in ("START", "END"))
    return "\n".join(lines[start + 1 : end])


def _values(text: str) -> dict[str, list[float]]:
    """The one or three numbers of each parameter."""
    ini = ConfigParser(strict=False)
    ini.read_string(text.lower())
    found = {f"{s}--{name}": own.split() for s in ini.sections() for name, own in ini.items(s)}
    return {name: list(map(float, words)) for name, words in found.items()}
