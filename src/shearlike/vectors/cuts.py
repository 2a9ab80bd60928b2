"""Scale cuts, under the option names of the standard library's `2pt_like`."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from shearlike.errors import InputError, suggestion
from shearlike.messages import say
from shearlike.numerics.arrays import Mask
from shearlike.vectors.angles import SAME_ANGLE
from shearlike.vectors.layout import SAMPLES, Layout

if TYPE_CHECKING:
    from shearlike.vectors.measurement import Measurement

CUT_PREFIXES = ("angle_range_", "cut_")
ROUNDING = 1e-6  # relative: more than float32 or a change of unit can move an angle
BIN_CUTS = {"cut_bins": "source", "cut_lens_bins": "lens"}


def kept_points(
    measurement: "Measurement",
    cuts: Mapping[str, str],
    *,
    data_sets: Sequence[str] | None = None,
    cut_zeros: bool = False,
    cut_cross: bool = False,
) -> Mask:
    """Which points survive.

    `cuts` maps `angle_range_NAME_i_j` (or `angle_range_NAME`, for the remaining pairs) to
    "low high", in arcminutes and inclusive, and `cut_NAME` to pairs such as "1,2 1,3".
    NAME is the statistic's name in the layout or in its file, in any case. `cut_bins` and
    `cut_lens_bins` list redshift bins of the sources and the lenses to drop, as "1 2".
    """
    # Cuts may name points that are gone already, such as those that blinding dropped.
    layout, (uncut, rows) = measurement.layout, measurement.before_cuts()
    chosen = np.isin(uncut.statistic, chosen_statistics(layout, data_sets))
    kept = chosen.copy()
    for option in [option for option in cuts if option.lower() in BIN_CUTS]:
        kept &= ~_of_bins(uncut, chosen, option, cuts[option])
    kept &= _within_cuts(uncut, {o: text for o, text in cuts.items() if o.lower() not in BIN_CUTS})
    kept = kept[rows]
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
    """The layout's names for the statistics that `data_sets` lists, in the order of the file."""
    if data_sets is None or [name.lower() for name in data_sets] == ["all"]:
        return list(layout.kinds)
    known = _spellings(layout)
    for name in data_sets:
        if name.lower() not in known:
            raise InputError(f"data_sets: there is no '{name}'. {suggestion(name, known)}")
    chosen = {known[name.lower()] for name in data_sets}
    return [name for name in layout.kinds if name in chosen]


def as_ini_options(keywords: Mapping[str, Any]) -> dict[str, str]:
    """The keywords of `Measurement.cut`, spelled as an ini file would have them."""
    options: dict[str, str] = {}
    for keyword, value in keywords.items():
        option = keyword if keyword.lower().startswith(CUT_PREFIXES) else f"angle_range_{keyword}"
        if option in options:
            raise InputError(f"the cut {option} is given twice. Keep only one.")
        if isinstance(value, str) or not np.iterable(value):
            options[option] = str(value)
        elif option.lower().startswith("cut_"):
            pairs = list(value)
            pairs = [pairs] if pairs and not any(map(np.iterable, pairs)) else pairs
            options[option] = " ".join(
                pair if isinstance(pair, str) else ",".join(map(str, np.ravel(pair)))
                for pair in pairs
            )
        else:
            options[option] = " ".join(
                ("inf" if n else "0") if end is None else str(end) for n, end in enumerate(value)
            )
    return options


def _spellings(layout: Layout) -> dict[str, str]:
    """From each name that a statistic goes by, in lower case, to its name in the layout."""
    in_file = {layout.file_name(name).lower(): name for name in layout.kinds}
    return {name.lower(): name for name in layout.kinds} | in_file


def _of_bins(layout: Layout, chosen: Mask, option: str, text: str) -> Mask:
    """The points that involve any of the redshift bins that this option lists."""
    sample, bins = BIN_CUTS[option.lower()], np.zeros((2, len(layout)), dtype=np.intp)
    for name, kind in layout[chosen].kinds.items():
        if kind not in SAMPLES:
            raise InputError(
                f"{option}: it is not known which bins of {name} are {sample} bins. List its pairs "
                f"in cut_{name}, or leave it out with data_sets."
            )
        sides = np.equal(SAMPLES[kind], sample)[:, None] & (layout.statistic == name)
        bins = np.where(sides, [layout.bin1, layout.bin2], bins)
    present, listed = [str(n) for n in np.unique(bins) if n], text.replace(",", " ").split()
    for word in listed:
        if word not in present:
            raise InputError(
                f"{option}: '{word}' is not a {sample} bin of the data, which have "
                f"{', '.join(present) or 'none'}. Bins count from 1."
            )
    return np.asarray(np.isin(bins, [int(word) for word in listed]).any(axis=0))


def _within_cuts(layout: Layout, cuts: Mapping[str, str]) -> Mask:
    rows, whole_statistics = _rows_by_option(layout)
    scales, kept = layout.scales(), np.ones(len(layout), dtype=bool)
    dropped: list[int] = []
    ranges: dict[int, tuple[str, tuple[float, float]]] = {}
    # Whole statistics come first, so that a pair's own range replaces its statistic's.
    for option in sorted(cuts, key=lambda option: option.lower() not in whole_statistics):
        key, text = option.lower(), cuts[option]
        if key not in rows:
            raise InputError(
                f"'{option}' names nothing in the data, which hold {', '.join(layout.kinds)}. "
                f"{suggestion(option, [*rows, *BIN_CUTS])}"
            )
        if key.startswith("cut_"):
            dropped += _rows_of_pairs(key, text, rows)
            continue
        low, high = limits = _range(option, text)
        rival, rival_limits = ranges.setdefault(id(rows[key]), (option, limits))
        if rival_limits != limits:
            raise InputError(
                f"'{option}' and '{rival}' differ, but cut one pair or statistic. Keep only one."
            )
        angles = scales[rows[key]]
        kept[rows[key]] = (angles >= low * (1 - SAME_ANGLE)) & (angles <= high * (1 + SAME_ANGLE))
    for option, (low, high) in ranges.values():
        group = np.array(rows[option.lower()])
        outside = np.maximum(low - scales[group], scales[group] - high) / scales[group]
        for row in group[kept[group] & (outside > ROUNDING) & (outside <= SAME_ANGLE)][:1]:
            say(
                f"{option} keeps {layout.describe(row)}, which is at {scales[row]:.7g} and so "
                "within rounding of its limit. 2pt_like would drop it."
            )
    kept[dropped] = False
    return kept


def _rows_by_option(layout: Layout) -> tuple[dict[str, list[int]], set[str]]:
    """The rows that each possible option acts on, and the options that span a whole statistic.

    Two spellings of one option share one list.
    """
    groups: dict[str, dict[str, list[int]]] = {name: {"": []} for name in layout.kinds}
    for row, (name, (i, j)) in enumerate(zip(layout.statistic, layout.pairs(), strict=True)):
        by_ending = groups[name]
        by_ending[""].append(row)
        by_ending.setdefault(f"_{i}_{j}", []).append(row)
        if layout.kinds[name].symmetric:
            by_ending[f"_{j}_{i}"] = by_ending[f"_{i}_{j}"]
    spellings = _spellings(layout)
    rows = {
        f"angle_range_{spelling}{ending}": group
        for spelling, name in spellings.items()
        for ending, group in groups[name].items()
    }
    rows |= {f"cut_{spelling}": [] for spelling in spellings}
    return rows, {f"angle_range_{spelling}" for spelling in spellings}


def _range(option: str, text: str) -> tuple[float, float]:
    try:
        low, high = map(float, re.split(r"\s*,\s*|\s+", text.strip()))
        if low <= high:
            return low, high
    except ValueError:
        pass
    raise InputError(f"{option} = {text}: give the lowest and then the highest angle, as 2.5 250.")


def _rows_of_pairs(option: str, text: str, rows: Mapping[str, list[int]]) -> list[int]:
    listed = []
    for pair in re.sub(r"\s*,\s*", ",", text).split():
        key = f"angle_range_{option.removeprefix('cut_')}_{pair.strip('()').replace(',', '_')}"
        if key not in rows:
            raise InputError(f"{option}: '{pair}' is not a pair of bins in the data, such as 1,2.")
        listed += rows[key]
    return listed
