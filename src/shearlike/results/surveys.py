"""Public surveys, which are recognised by their n(z) in whatever file or format they come."""

from typing import NamedTuple

import numpy as np

from shearlike.numerics.arrays import Array

SAME_MEAN = 5e-4  # in redshift


class Release(NamedTuple):
    """`survey` is the same for releases that have galaxies in common."""

    name: str
    survey: str
    mean_redshifts: tuple[float, ...]
    paper: str


RELEASES = (
    Release(
        "KiDS-1000",
        "KiDS",
        (0.2575, 0.4028, 0.5637, 0.7919, 0.9838),
        "Asgari et al. 2021, arXiv:2007.15633",
    ),
    Release(
        "KiDS-Legacy",
        "KiDS",
        (0.3355, 0.4772, 0.5867, 0.7886, 0.9401, 1.2239),
        "Wright et al. 2025, arXiv:2503.19441",
    ),
    Release(
        "DES Y1",
        "DES",
        (0.3901, 0.5262, 0.7441, 0.9675),
        "DES Collaboration 2018, arXiv:1708.01530",
    ),
    Release(
        "DES Y3",
        "DES",
        (0.3363, 0.5214, 0.7412, 0.9358),
        "Amon et al. 2022, arXiv:2105.13543; for 3×2pt, DES Collaboration 2022, arXiv:2105.13549; "
        "with KiDS, DES and KiDS Collaborations 2023, arXiv:2305.17173",
    ),
    Release(
        "DECADE",
        "DECADE",
        (0.3339, 0.5028, 0.7074, 0.9081),
        "Anbajagane et al. 2025, arXiv:2502.17677",
    ),
)


def bins_in_common(first: Array | tuple[float, ...], second: Array | tuple[float, ...]) -> bool:
    """Whether one sample's mean redshifts are all among the other's."""
    matches = np.abs(np.subtract.outer(first, second)) < SAME_MEAN
    return bool(matches.any(axis=0).all() or matches.any(axis=1).all())


def releases_of(samples: list[Array]) -> list[Release]:
    """Those that any of these samples' mean redshifts belong to."""
    return [
        release
        for release in RELEASES
        if any(
            len(means) > 1 and bins_in_common(means, release.mean_redshifts) for means in samples
        )
    ]
