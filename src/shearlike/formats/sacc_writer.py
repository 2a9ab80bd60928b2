"""Writing sacc files, in FITS or HDF5."""

from pathlib import Path
from typing import Any

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.files import is_hdf5, writing
from shearlike.formats.sacc import BLINDED, OF_CONVERGENCE
from shearlike.formats.sacc_tracers import CLUSTERING, KINDS, LENSING, QUANTITIES
from shearlike.theory.redshift import RedshiftBins, as_cells
from shearlike.vectors.layout import Layout
from shearlike.vectors.measurement import Measurement

DATA_TYPES = {kind: name for name, kind in KINDS.items()}


def write_sacc(
    path: str | Path,
    measurement: Measurement,
    bins: RedshiftBins | None = None,
    *,
    lenses: RedshiftBins | None = None,
) -> None:
    """Write a sacc file, whose tracers are called source_0, … and lens_0, ….

    Parameters
    ----------
    path : str or Path
        Where to write. An existing file is never replaced. It is HDF5 if its name says so, and
        otherwise FITS.
    measurement : Measurement
        The values, their angles and any edges in arcminutes, and any covariance.
    bins : RedshiftBins, optional
        The sources' n(z).
    lenses : RedshiftBins, optional
        The lenses' n(z).

    Examples
    --------
    >>> data = read_data("data/euclid/forecast.fits")
    >>> write_sacc("forecast.hdf5", data, smail(bins=5))
    >>> np.allclose(read_data("forecast.hdf5").values, data.values, atol=0)
    True
    """
    import sacc  # slow to load

    data = measurement.without_masked()
    layout, content = data.layout, sacc.Sacc()
    with writing(path) as file:
        kinds = list(layout.kinds.values())
        if not set(kinds) <= set(DATA_TYPES) or len(set(kinds)) < len(kinds):
            raise InputError(
                f"only one each of {', '.join(kind.name for kind in DATA_TYPES)} can be written. "
                "Select those points first."
            )
        ends = [_ends(layout, row) for row in range(len(layout))]
        for sample, given in (("source", bins), ("lens", lenses)):
            needed = max((n + 1 for pair in ends for own, n in pair if own == sample), default=0)
            _add_tracers(content, sample, given, needed)
        for row, tags in enumerate(_tags(layout, sacc)):
            data_type = DATA_TYPES[layout.kinds[layout.statistic[row]]]
            tracers = tuple(f"{sample}_{n}" for sample, n in ends[row])
            content.add_data_point(data_type, tracers, float(data.values[row]), **tags)
        if layout.has_shear_spectra() and not layout.spin_factor:
            content.metadata[OF_CONVERGENCE] = 1
        if data.blinded:
            content.metadata[BLINDED] = 1
        if data.covariance is not None:
            content.add_covariance(data.covariance)
        (content.save_hdf5 if is_hdf5(path) else content.save_fits)(str(file))


def _ends(layout: Layout, row: int) -> tuple[tuple[str, int], ...]:
    """The sample and number of a point's two tracers. sacc puts the source before the lens."""
    kind, first, second = layout.kinds[layout.statistic[row]], layout.bin1[row], layout.bin2[row]
    if kind in LENSING:
        return ("source", second - 1), ("lens", first - 1)
    sample = "lens" if kind in CLUSTERING else "source"
    return (sample, first - 1), (sample, second - 1)


def _add_tracers(content: Any, sample: str, bins: RedshiftBins | None, needed: int) -> None:
    if bins is not None and len(bins.n) < needed:
        raise InputError(f"the data have {needed} {sample} bins, but their n(z) has {len(bins.n)}.")
    bins = bins and as_cells(bins)
    for n in range(needed if bins is None else len(bins.n)):
        kind, table = ("Misc", ()) if bins is None else ("NZ", (bins.z, bins.n[n]))
        content.add_tracer(kind, f"{sample}_{n}", *table, quantity=QUANTITIES[sample])


def _tags(layout: Layout, sacc: Any) -> list[dict[str, Any]]:
    scales = layout.scales()
    factors = scales / layout.x
    tags: list[dict[str, Any]] = []
    bands: dict[object, list[int]] = {}
    for row, (name, pair) in enumerate(zip(layout.statistic, layout.pairs(), strict=True)):
        axis = "theta" if layout.kinds[name].angular else "ell"
        tags.append({axis: float(scales[row])})
        for end, edges in (("min", layout.lower), ("max", layout.upper)):
            if np.isfinite(edges[row]):
                tags[-1][f"{axis}_{end}"] = float(edges[row] * factors[row])
        if layout.windows and layout.windows[row]:
            bands.setdefault((name, pair), []).append(row)
    # Other codes expect the bands of a pair to share one table of windows.
    for rows in bands.values():
        windows = [window for row in rows if (window := layout.windows[row])]
        x = np.unique(np.concatenate([window.x for window in windows]))
        weights = [np.bincount(np.searchsorted(x, w.x), w.weights, len(x)) for w in windows]
        shared = sacc.BandpowerWindow(x * factors[rows[0]], np.transpose(weights))
        for column, row in enumerate(rows):
            tags[row] |= {"window": shared, "window_ind": column}
    return tags
