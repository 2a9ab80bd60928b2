"""TATT's loop terms from FAST-PT, and from direct integration."""

import csv
from configparser import ConfigParser

import numpy as np
from scipy.interpolate import CubicSpline

import shearlike as sl
from shearlike.numerics.quadrature import gauss_panels
from shearlike.theory.matter.power_grid import resample


def fast_pt(linear, points=2000):
    """A function that runs FAST-PT, for the eight terms of `Loops` at `linear.k`."""
    from fastpt import FASTPT

    k = np.geomspace(1e-5, 1e3, points)
    today = resample(linear._replace(p=linear.p[:1]), k)[0]
    code = FASTPT(k, low_extrap=-6, high_extrap=4, n_pad=points)

    def terms(scale=1.0):
        calls = (code.IA_ta, code.IA_tt, code.IA_mix)
        ta, tt, mix = (call(scale * today, C_window=0.75) for call in calls)
        table = [ta[0] + ta[1], mix[0] + mix[1], *ta[2:], *tt, *mix[2:]]
        return CubicSpline(np.log(k), table, axis=1)(np.log(linear.k.clip(k[0], k[-1])))

    return terms


def matter_terms(linear, k):
    """The spectra of matter with the weighted field and the torque, by quadrature over q."""
    log_power = CubicSpline(np.log(linear.k), np.log(linear.p[0]))

    def power(q):
        return np.exp(log_power(np.log(q.clip(linear.k[0], linear.k[-1]))))

    edges = np.union1d(np.linspace(*np.log(linear.k[[0, -1]]), 300), np.log([k / 2, k]))
    log_q, radial = gauss_panels(edges, 4)
    q, (nodes, weights) = np.exp(log_q)[:, None], gauss_panels(np.linspace(0, 1, 9), 8)

    def kernels(mu):
        """Averaged over the azimuth about k, which turns a squared y component into half."""
        p = np.sqrt(k * k + q * q - 2 * k * q * mu)
        u_x, v_x, across = mu, (k - q * mu) / p, (1 - mu * mu) / 2
        cosine = (k * mu - q) / p
        g = (u_x**2 + v_x**2 - across * (1 + (q / p) ** 2)) / 2
        return p, cosine, np.array([g, cosine * (u_x * v_x + across * q / p) - 2 / 3 * g])

    def f2(cosine, ratio):
        return 5 / 7 + 2 / 7 * cosine**2 + cosine / 2 * (ratio + 1 / ratio)

    # The convolution is symmetric, so it is twice the part with q < p.
    span = np.minimum(k / (2 * q), 1) + 1
    p, cosine, shapes = kernels(span * nodes - 1)
    convolution = (4 * shapes * f2(cosine, q / p) * power(p) * span) @ weights
    mu = 1 - 2 * nodes**2
    response = (4 * kernels(mu)[2] * f2(-mu, q / k) * 4 * nodes) @ weights - [
        [116 / 105],
        [116 / 315],
    ]
    measure = radial * q[:, 0] ** 3 * power(q[:, 0]) / (4 * np.pi**2)
    return (convolution + response * power(np.array(k))) @ measure


def reference_chi2(surveys):
    """Δχ² of our ξ± from the standard library's, under DES Y1's covariance and cuts."""
    path, folder = surveys / "sacc/legacy_sacc_data.fits", surveys / "references"
    data = sl.read_data(path).cut(data_sets=["xip", "xim"])
    values = ConfigParser()
    values.read(folder / "3x2pt_values.ini")
    sections = [name for name in values.sections() if "lens" not in name]
    point = {name: float(x) for section in sections for name, x in values[section].items()}
    del point["omega_k"]

    edges = np.geomspace(2.5, 250, 21)
    angles = sl.Angles.bins(edges)
    layout = sl.Layout.shear(4, plus=angles, minus=angles)
    options = {"backend": "camb", "nonlinear": "takahashi", "bin_average": True}
    ours = sl.ShearModel(sl.read_nz(path), layout, ia="tatt", **options)(point)
    with (folder / "3x2pt.csv").open() as stream:
        rows = list(csv.reader(stream))[1:]
    theirs = {
        (name, *sorted([int(i), int(j)]), edges.searchsorted(1.01 * float(low))): float(value)
        for name, i, j, low, _, value in rows
    }

    def labels(of):
        pairs = np.sort([of.bin1, of.bin2], axis=0).tolist()
        return list(
            zip(of.statistic, *pairs, edges.searchsorted(np.degrees(of.x) * 60), strict=True)
        )

    predicted = dict(zip(labels(layout), ours, strict=True))
    difference = np.array([predicted[label] - theirs[label] for label in labels(data.layout)])
    assert len(difference) == 227
    return difference @ np.linalg.solve(data.covariance, difference)
