"""Tables whose columns label their points: a row for each point, or a column for each statistic."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from shearlike.errors import InputError, suggestion
from shearlike.formats.table_form import Converter
from shearlike.formats.tables import Table
from shearlike.formats.units import settled_unit
from shearlike.messages import say
from shearlike.numerics.arrays import Array, Indices
from shearlike.vectors import layout as labels
from shearlike.vectors.layout import Kind, Layout, check_size, usual_name
from shearlike.vectors.measurement import Measurement

STATISTICS = {
    labels.XI_PLUS: ("xip", "xiplus", "galaxyshearxiplus"),
    labels.XI_MINUS: ("xim", "ximinus", "galaxyshearximinus"),
    labels.GAMMA_T: ("gammat", "gamt", "galaxysheardensityxit"),
    labels.W_THETA: ("wtheta", "galaxydensityxi"),
    labels.SHEAR_CL: ("shearcl", "clee", "galaxyshearclee"),
    labels.GALAXY_SHEAR_CL: ("galaxyshearcl", "galaxysheardensitycle"),
    labels.GALAXY_CL: ("galaxycl", "galaxydensitycl"),
    **{kind: (usual_name(kind).lower(),) for kind in labels.FILTERED},
}
KINDS = list(STATISTICS)
SCALES = ("angle", "ang", "theta", "ell")
ROLES = {
    "statistic": ("statistic", "stat", "type", "datatype", "probe", "kind"),
    "bin1": ("bin1", "bini", "i", "zbin1", "tomo1", "itomo"),
    "bin2": ("bin2", "binj", "j", "zbin2", "tomo2", "jtomo"),
    "angle": (
        *SCALES,
        *(f"{x}{end}" for x in SCALES for end in ("mid", "eff", "mean")),
        "rnom",
        "mode",
    ),
    "angle_min": tuple(f"{x}{end}" for x in SCALES for end in ("min", "lo", "low", "lower")),
    "angle_max": tuple(f"{x}{end}" for x in SCALES for end in ("max", "hi", "high", "upper")),
    "value": ("value", "val", "data", "xi", "cl"),
    "mock": ("mock", "realisation", "realization"),
    **{usual_name(kind): spellings for kind, spellings in STATISTICS.items()},
}
ROLE_OF = {spelling: role for role, spellings in ROLES.items() for spelling in spellings}
SYMBOLS = str.maketrans({"ξ": "xi", "θ": "theta", "ℓ": "ell", "γ": "gamma", "+": "plus"})
UNIT = re.compile(r"(?:[\W_]+in)?[\W_]+(arcsec|arcmin|deg|rad)[a-z]*[\])]?$")
NAMED = 1000  # a statistic's name is read as this plus its place in KINDS
COARSEST_ROUNDING = 0.006  # relative: three significant digits


def _spelling(word: str) -> str:
    plain = re.sub(r"-[\])}]?$", "minus", UNIT.sub("", word.strip().lower())).translate(SYMBOLS)
    return "".join(filter(str.isalnum, plain))


def role_of(name: str) -> str | None:
    """What a column of this name holds, if it is one that is read."""
    return ROLE_OF.get(_spelling(name))


def statistic_codes(name: str) -> Converter | None:
    """For `read_table`: what turns the column of statistics into numbers."""
    return _code if role_of(name) == "statistic" else None


def _code(word: str) -> float:
    with suppress(ValueError):
        return float(word)
    names = [usual_name(kind) for kind in KINDS]
    if (role := role_of(word)) not in names:
        raise InputError(f"'{word.strip()}' is not a statistic. {suggestion(word, names)}")
    return NAMED + names.index(role)


def statistics_of(column: Array) -> Indices:
    """The places in KINDS of statistics that are named, or of ξ+ and ξ− given as numbers."""
    numbers = np.unique(column).tolist()
    if set(numbers) <= set(range(NAMED, NAMED + len(KINDS))):
        return column.astype(np.intp) - NAMED
    if numbers not in ([0, 1], [1, 2], [-1, 1]):
        raise InputError(
            "a statistic can be a number only for xi+ and xi- together, as 0 and 1, as 1 and 2, or "
            "as 1 and -1. Write the names, such as xip, xim and gammat."
        )
    plus, minus = (1, -1) if numbers[0] < 0 else numbers
    say(f"The statistics are numbered: taking {plus:g} for xi+ and {minus:g} for xi-.")
    return np.where(column == plus, KINDS.index(labels.XI_PLUS), KINDS.index(labels.XI_MINUS))


def has_labels(table: Table) -> bool:
    """Whether the header names a column of angles or multipoles."""
    return any(role_of(name) in ("angle", "angle_min") for name in table.names or [])


def labelled(table: Table, *, unit: str | None, recorded: str | None = None) -> Measurement:
    """The points in the order of the rows or, with a column for each statistic, column by column.

    `recorded` is the unit of angle, if the file gives it outside the columns' names.
    """
    column_of = _roles(table.names or [])
    columns = {role: table.values[:, n] for role, n in column_of.items()}
    wide = [role for role in column_of if role in map(usual_name, KINDS)]
    if "mock" in columns and np.ptp(columns["mock"]):
        raise InputError("it holds several mocks. Give it as mocks_file, with use_mock.")
    if {"statistic", "value"} <= set(columns) and not wide:
        codes, values = statistics_of(columns["statistic"]), columns["value"]
    elif wide and "statistic" not in columns:
        codes = statistics_of(np.repeat([_code(role) for role in wide], len(table.values)))
        values = np.concatenate([columns[role] for role in wide])
        columns = {role: np.tile(column, len(wide)) for role, column in columns.items()}
    else:
        raise InputError(
            "its header must name either the columns 'statistic' and 'value', or statistics such "
            "as 'xip' and 'xim'. Rename them, or set columns (mocks_columns, for mocks)."
        )
    check_size(len(values))
    kinds = {usual_name(KINDS[code]): KINDS[code] for code in dict.fromkeys(codes.tolist())}
    angular = np.array([kind.angular for kind in KINDS])[codes]
    scales = {}
    for role in {"angle", "angle_min", "angle_max"} & set(column_of):
        name = (table.names or [])[column_of[role]]
        _check_scale(name, kinds.values())
        stated_unit = (
            _unit_in(name)
            or recorded
            or next(filter(None, map(_unit_in, _scale_names(table))), None)
        )
        factor = np.where(angular, settled_unit(stated_unit, unit) if angular.any() else 1, 1)
        listed = "angle_min" in column_of or role != "angle"
        scales[role] = factor * (columns[role] if listed else _evened(columns[role], codes))
    names = np.array([usual_name(kind) for kind in KINDS])[codes]
    layout = Layout(names, *bins_from_one(columns, len(values)), *_centres_and_edges(scales), kinds)
    layout.check_distinct()
    # Without a multipole to evaluate it at, a spectrum can only be the average over its band.
    layout = layout.with_band_edges() if "angle" in scales else layout.with_bands_averaged()
    return Measurement(layout, values)


def realisations(table: Table) -> dict[str, Table]:
    """The rows of each number in the column `mock`, if there is one."""
    place = _roles(table.names or []).get("mock")
    if place is None:
        raise InputError(
            "it labels a single data vector. Add a column 'mock' that numbers the realisations, or "
            "give a pattern such as xi_*.txt."
        )
    numbers = table.values[:, place]
    order = np.argsort(numbers, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    return {f"mock {numbers[rows[0]]:g}": Table(table.values[rows], table.names) for rows in groups}


def _roles(names: list[str]) -> dict[str, int]:
    column_of: dict[str, int] = {}
    for n, name in enumerate(names):
        if (role := role_of(name)) and column_of.setdefault(role, n) != n:
            raise InputError(
                f"'{names[column_of[role]]}' and '{name}' both mean {role}. Rename one."
            )
    if len(unnumbered := [n for n, name in enumerate(names) if _spelling(name) == "bin"]) == 2:
        column_of = dict(zip(("bin1", "bin2"), unnumbered, strict=True)) | column_of
    for pair in ({"bin1", "bin2"}, {"angle_min", "angle_max"}):
        if len(lacking := pair - set(column_of)) == 1:
            raise InputError(f"it needs a column '{lacking.pop()}' as well. Add or rename one.")
    return column_of


def _scale_names(table: Table) -> list[str]:
    return [name for name in table.names or [] if (role_of(name) or "").startswith("angle")]


def _unit_in(name: str) -> str | None:
    return match[1] if (match := UNIT.search(name)) else None


def _check_scale(name: str, kinds: Iterable[Kind]) -> None:
    needed = {"theta" if k.angular else "mode" if k in labels.MODES else "ell" for k in kinds}
    if any(_spelling(name).startswith(s) and needed != {s} for s in ("theta", "ell", "mode")):
        raise InputError(
            f"the column '{name}' is not the scale of all its statistics, which may be an angle, a "
            "multipole or a mode number. Call it 'angle', which can stand for any of those."
        )


def bins_from_one(columns: Mapping[str, Array], size: int) -> tuple[Indices, Indices]:
    """The columns `bin1` and `bin2`, which count from 0 if either holds a 0."""
    bins = np.array([columns.get(role, np.ones(size)) for role in ("bin1", "bin2")])
    if not np.all((bins >= 0) & (bins < 1e6) & (bins == np.round(bins))):
        raise InputError("bin1 and bin2 must be whole numbers, from 0 or from 1.")
    first, second = bins.astype(np.intp) + (bins.min() == 0)
    return first, second


def _centres_and_edges(scales: Mapping[str, Array]) -> tuple[Array, Array, Array]:
    if "angle_min" not in scales:
        return scales["angle"], scales["angle"] * np.nan, scales["angle"] * np.nan
    lower, upper = scales["angle_min"], scales["angle_max"]
    return scales.get("angle", np.sqrt(np.abs(lower * upper))), lower, upper


def _evened(scales: Array, codes: Indices) -> Array:
    """Scales that are evenly spaced in log but for the digits they were printed to, made exact.

    `bin_average = T` takes such scales for the geometric centres of bins, and needs them exact to
    find the edges. None moves by more than its last printed digit.
    """
    evened = scales.copy()
    for code in (code for code in np.unique(codes) if KINDS[code] not in labels.MODES):
        printed, places = np.unique(scales[codes == code], return_inverse=True)
        if len(printed) < 3 or not (printed[0] > 0 and np.isfinite(printed[-1])):
            continue
        decimals = [len(np.format_float_positional(x).partition(".")[2]) for x in printed]
        slack = np.clip(10.0 ** -np.array(decimals) / printed, 1e-9, COARSEST_ROUNDING)
        steps = np.arange(len(printed))
        even = np.exp(np.polyval(np.polyfit(steps, np.log(printed), 1, w=1 / slack), steps))
        if np.all(np.abs(even / printed - 1) <= slack):
            evened[codes == code] = even[places]
    return evened


def with_pair(measurement: Measurement, pair: tuple[int, int]) -> Measurement:
    """A table that has no bins of its own, as that of these two."""
    layout = measurement.layout
    symmetric = all(kind.symmetric and kind != labels.UNLABELLED for kind in layout.kinds.values())
    if not symmetric or set(layout.pairs()) != {(1, 1)}:
        raise InputError(
            "it is not a table of xi+ and xi- for one pair of bins, so the pattern needs no {i} "
            "and {j}."
        )
    first, second = (np.full(len(layout), number) for number in pair)
    return replace(measurement, layout=replace(layout, bin1=first, bin2=second))
