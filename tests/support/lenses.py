"""A small survey with lenses, and DES Y1's 3×2pt data with the standard library's prediction."""

import configparser
import csv

import numpy as np

import shearlike as sl
from shearlike.theory.redshift import RedshiftBins
from shearlike.vectors.layout import Layout, usual_name

Z = np.linspace(0, 1.6, 161)
LENSES = RedshiftBins(Z, np.exp(-(((Z - [[0.35], [0.5]]) / [[0.05], [0.06]]) ** 2) / 2))
SOURCES = RedshiftBins(Z, np.exp(-(((Z - [[0.5], [0.8], [1.0]]) / 0.12) ** 2) / 2))
COSMOLOGY = {"omega_m": 0.3, "omega_b": 0.045, "h0": 0.7, "n_s": 0.96, "sigma_8": 0.8}
BIAS, ALPHA = {"b1": 1.3, "b2": 1.8}, {"alpha_1": 0.4, "alpha_2": 2.5}
DES_Y1 = "sacc/legacy_sacc_data.fits"
DES_EDGES = np.geomspace(2.5, 250, 21)


def layout_of(pairs, x, **settings):
    """Each kind of statistic in `pairs`, for its pairs of bins, at multipoles or radians `x`."""
    rows = [(usual_name(kind), *pair, at) for kind in pairs for pair in pairs[kind] for at in x]
    unknown = np.full(len(rows), np.nan)
    kinds = {usual_name(kind): kind for kind in pairs}
    return Layout(*map(np.array, zip(*rows, strict=True)), unknown, unknown, kinds, **settings)


def des_y1_model(surveys, **options):
    """The data, and a model of them."""
    data = sl.read_data(surveys / DES_Y1)
    sources, lenses = (sl.read_nz(surveys / DES_Y1, sample=name) for name in ("source", "lens"))
    return data, sl.ShearModel(
        sources, data.layout, lenses=lenses, **{"backend": "eisenstein_hu"} | options
    )


def des_y3_reference(surveys, layout):
    """The standard library's vector for DES Y3's model on these points, and its parameters."""
    ini = configparser.ConfigParser()
    ini.read(surveys / "references/3x2pt_values.ini")
    values = {
        f"{section}--{name}": float(value)
        for section in ini.sections()
        for name, value in ini[section].items()
        if name != "omega_k"
    }
    with (surveys / "references/3x2pt.csv").open() as file:
        table = {
            (name, (int(i), int(j)), np.searchsorted(DES_EDGES, 1.1 * float(low))): float(value)
            for name, i, j, low, _, value in list(csv.reader(file))[1:]
        }
    bins = np.searchsorted(DES_EDGES, layout.scales())
    labels = zip(layout.statistic, layout.pairs(), bins, strict=True)
    return np.array([table[label] for label in labels]), values


def chi2(data, difference, rows=slice(None)):
    """Of a difference between two vectors, on some of the data's points."""
    covariance = data.covariance[rows][:, rows]
    return float(difference[rows] @ np.linalg.solve(covariance, difference[rows]))
