"""Files that describe where a survey observed: masks, their spectra, and counts of pairs."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from shearlike.errors import InputError, blame
from shearlike.formats.files import is_fits, reading
from shearlike.formats.fits_files import opened
from shearlike.formats.series import find_series, is_pattern
from shearlike.formats.tables import read_table
from shearlike.numerics.arrays import Array
from shearlike.vectors.spectra import ARCMIN

FINEST_NSIDE, LARGEST_NSIDE = 1024, 8192  # finer maps are averaged down to the first
FEWEST_MULTIPOLES = 30


class PairCounts(NamedTuple):
    """The effective number of pairs in each angular bin, whose edges are in radians."""

    edges: Array
    pairs: Array


def is_healpix(path: str | Path) -> bool:
    """Whether this is a FITS file with a HEALPix map in its first table."""
    if not is_fits(path):
        return False
    with opened(path) as extensions:
        return len(extensions) > 1 and "NSIDE" in extensions[1].header


def healpix_spectrum(path: str | Path) -> Array:
    """The angular power spectrum, from ℓ = 0, of a HEALPix map of weights from 0 to 1."""
    import healpy  # slow to load

    with opened(path) as extensions:
        nside, ordering = (extensions[1].header.get(key) for key in ("NSIDE", "ORDERING"))
    with reading(path, "a HEALPix map") as file:
        if nside > LARGEST_NSIDE or ordering is None:
            raise InputError(
                f"a mask needs an ORDERING, and NSIDE up to {LARGEST_NSIDE}. Add that."
            )
        weights = healpy.read_map(str(file), dtype=np.float32, nest=True)
        weights[healpy.mask_bad(weights) | np.isnan(weights)] = 0
        if not (weights.min() >= 0 and 0 < weights.max() <= 1 + 1e-6):
            raise InputError(
                f"its values run from {weights.min():g} to {weights.max():g}. A mask holds the "
                "observed share of each pixel, from 0 to 1."
            )
    coarse = weights.reshape(12 * min(nside, FINEST_NSIDE) ** 2, -1).mean(axis=1, dtype=float)
    spectrum = healpy.anafast(healpy.reorder(coarse, n2r=True), iter=0)
    return np.asarray(spectrum)


def read_mask_spectrum(path: str | Path) -> Array:
    """A mask's C_ℓ, from a table with ℓ = 0, 1, 2, … and C_ℓ or (2ℓ + 1) C_ℓ, or without ℓ."""
    table = read_table(path).values
    ell = np.arange(len(table))
    others = table[:, np.any(table != ell[:, None], axis=0)]
    if others.shape[1] == 1 and len(ell) >= FEWEST_MULTIPOLES and np.all(others >= 0):
        values = others[:, 0]
        # The total power is the integral of the mask's square, which cannot exceed its area.
        area = np.sqrt(4 * np.pi * values[0])
        for spectrum in (values, values / (2 * ell + 1)):
            if 0.2 * area < (2 * ell + 1) @ spectrum <= 1.02 * area <= 4.1 * np.pi:
                return np.asarray(spectrum)
    raise InputError(
        f"{path}: a mask's spectrum has C_ell for each ell from 0 to {FEWEST_MULTIPOLES} or more, "
        "as healpy.anafast gives it for weights from 0 to 1. Do not normalise it."
    )


def read_pair_counts(pattern: str) -> dict[tuple[int, int], PairCounts]:
    """TreeCorr's counts for each pair of source bins, from files named like `xi_{i}_{j}.txt`."""
    with blame(pattern):
        files, *others = find_series(pattern) if is_pattern(pattern) else [{(1, 1): Path(pattern)}]
        if others:
            raise InputError("it matches several realisations. Name the survey's own files.")
    return {pair: _counts(path) for pair, path in files.items()}


def _counts(path: Path) -> PairCounts:
    columns = read_table(path).columns()
    with blame(path):
        if not columns.keys() >= {"r_nom", "npairs"} or len(columns["r_nom"]) < 2:
            raise InputError("give TreeCorr's text output, with the columns r_nom and npairs.")
        pairs, weighted = columns["npairs"], columns.get("weight", columns["npairs"])
        if "npairs_weighted" not in columns and not np.allclose(pairs, weighted, rtol=1e-3):
            raise InputError(
                "the galaxies have weights, so npairs overstates the effective number of pairs. "
                "Add a column npairs_weighted: the square of the sum of the pairs' weights, over "
                "the sum of their squares."
            )
        log_theta = np.log(columns["r_nom"] * ARCMIN)
        step = np.diff(log_theta).mean()
        if not np.allclose(log_theta, log_theta[0] + step * np.arange(len(pairs)), 0, 2e-4):
            raise InputError("its angles are not evenly spaced in log. Count pairs in log bins.")
    edges = np.exp(log_theta[0] + step * (np.arange(len(pairs) + 1) - 0.5))
    return PairCounts(edges, columns.get("npairs_weighted", pairs))
