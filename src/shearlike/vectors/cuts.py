"""Scale cuts, under the option names of the standard library's `2pt_like`."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from shearlike.errors import InputError, suggestion
from shearlike.numerics.arrays import Mask
from shearlike.vectors.angles import SAME_ANGLE
from shearlike.vectors.layout import Layout
from shearlike.vectors.measurement import Measurement

CUT_PREFIXES = ("angle_range_", "cut_")


def kept_points(
    measurement: Measurement,
    cuts: Mapping[str, str],
    *,
    data_sets: Sequence[str] | None = None,
    cut_zeros: bool = False,
    cut_cross: bool = False,
) -> Mask:
    """Which points survive.

    `cuts` maps `angle_range_NAME_i_j` (or `angle_range_NAME`, for the remaining pairs) to
    "low high", in arcminutes and inclusive, and `cut_NAME` to pairs such as "1,2 1,3".
    """
    layout = measurement.layout
    kept = np.isin(layout.statistic, chosen_statistics(layout, data_sets))
    kept &= _within_cuts(layout, cuts)
    if measurement.unmasked is not None:
        kept &= measurement.unmasked
    if cut_zeros:
        kept &= measurement.values != 0
    if cut_cross:
        kept &= layout.bin1 == layout.bin2
    if not kept.any():
        scales = layout.scales()
        raise InputError(
            f"the cuts leave no points. The data run from {scales.min():.4g} to "
            f"{scales.max():.4g}; angles are in arcminutes."
        )
    return kept


def chosen_statistics(layout: Layout, data_sets: Sequence[str] | None) -> list[str]:
    """The names that `data_sets` stands for, in the order of the file."""
    known = {name.lower(): name for name in layout.kinds}
    if data_sets is None or [name.lower() for name in data_sets] == ["all"]:
        data_sets = list(known)
    for name in data_sets:
        if name.lower() not in known:
            raise InputError(f"data_sets: there is no '{name}'. {suggestion(name, layout.kinds)}")
    return [name for name in layout.kinds if name.lower() in map(str.lower, data_sets)]


def _within_cuts(layout: Layout, cuts: Mapping[str, str]) -> Mask:
    rows: dict[str, list[int]] = {}
    for row, (statistic, (i, j)) in enumerate(zip(layout.statistic, layout.pairs(), strict=True)):
        name = statistic.lower()
        rows.setdefault(f"cut_{name}", [])
        rows.setdefault(f"angle_range_{name}", []).append(row)
        pair_rows = rows.setdefault(f"angle_range_{name}_{i}_{j}", [])
        pair_rows.append(row)
        if layout.kinds[statistic].symmetric:
            rows[f"angle_range_{name}_{j}_{i}"] = pair_rows

    scales, kept = layout.scales(), np.ones(len(layout), dtype=bool)
    dropped: list[int] = []
    ranges: dict[int, tuple[str, tuple[float, float]]] = {}
    # Shorter names first, so that a pair's own range replaces its statistic's.
    for option, text in sorted(cuts.items(), key=lambda item: len(item[0])):
        key = option.lower()
        if key not in rows:
            raise InputError(f"'{option}' names nothing in the data. {suggestion(option, rows)}")
        if key.startswith("cut_"):
            dropped += _rows_of_pairs(key, text, rows)
            continue
        low, high = limits = _range(option, text)
        rival, rival_limits = ranges.setdefault(id(rows[key]), (option, limits))
        if rival_limits != limits:
            raise InputError(f"'{option}' and '{rival}' differ, but cut one pair. Keep only one.")
        own = scales[rows[key]]
        kept[rows[key]] = (own >= low * (1 - SAME_ANGLE)) & (own <= high * (1 + SAME_ANGLE))
    kept[dropped] = False
    return kept


def _range(option: str, text: str) -> tuple[float, float]:
    try:
        low, high = map(float, re.split(r"\s*,\s*|\s+", text.strip()))
        if low <= high:
            return low, high
    except ValueError:
        pass
    raise InputError(f"{option} = {text}: give the lowest and then the highest angle, as 2.5 250.")


def _rows_of_pairs(option: str, text: str, rows: Mapping[str, list[int]]) -> list[int]:
    found = []
    for pair in re.sub(r"\s*,\s*", ",", text).split():
        key = f"angle_range_{option.removeprefix('cut_')}_{pair.strip('()').replace(',', '_')}"
        if key not in rows:
            raise InputError(f"{option}: '{pair}' is not a pair of bins in the data, such as 1,2.")
        found += rows[key]
    return found
