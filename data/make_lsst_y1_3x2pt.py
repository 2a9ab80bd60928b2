"""Write data/lsst_y1/forecast_3x2pt.fits: ξ±, γt and w from exact CAMB, without a covariance.

The parameters are the start point of ini/values/lsst_y1_3x2pt.ini. Run it from the checkout's root.
"""

from pathlib import Path

import numpy as np
from cosmosis import Inifile

import shearlike as sl
from shearlike.formats.sources import data_folder
from shearlike.vectors.layout import GAMMA_T, W_THETA
from shearlike.vectors.spectra import ordered_pairs

SMALLEST_ARCMIN = np.array([86, 55, 41, 34, 29])  # 21 Mpc/h at each lens bin

folder, path = data_folder() / "lsst_y1", Path("data/lsst_y1/forecast_3x2pt.fits")
sources, lenses = (
    sl.read_nz(folder / f"lsst_y1_{name}.nz", z_column="centres") for name in ("source", "lens")
)
parts = [sl.read_data("data/lsst_y1/forecast.fits").layout]
for kind, pairs in ((GAMMA_T, ordered_pairs(5, 5)), (W_THETA, tuple((n, n) for n in range(1, 6)))):
    part = sl.Layout.for_pairs(pairs, plus=sl.Angles.log_spaced(25, 400, 8), minus=None)
    parts.append(part[part.scales() > SMALLEST_ARCMIN[part.bin1 - 1]].renamed(kind))
layout = sl.Layout.joined(parts)
start = {}
for (section, name), text in Inifile("ini/values/lsst_y1_3x2pt.ini"):
    numbers = text.split()
    start[f"{section}--{name}"] = float(numbers[len(numbers) // 2])
options = {"backend": "camb", "nonlinear": "mead2020_feedback", "k_max": 30, "ia": "nla"}
theory = sl.ShearModel(sources, layout, lenses=lenses, **options)(start)
path.unlink(missing_ok=True)
sl.write_twopoint(path, sl.Measurement(layout, theory))
