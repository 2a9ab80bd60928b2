"""From a data file to a report, for a small and a large survey of each statistic.

Each step is timed from Python, and then as the command that a user would type. Name some cases to
run only those.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import run

import shearlike as sl
from shearlike.vectors.layout import GAMMA_T, W_THETA
from shearlike.vectors.spectra import ordered_pairs

TRUTH = {"omega_m": 0.3, "S_8": 0.8, "omega_b": 0.05, "h0": 0.7, "n_s": 0.96}
SURVEY = {"area": 3000, "density": 1.2, "shape_noise": 0.27}
TATT = {"A1": 0.6, "A2": -0.3, "bias_ta": 1.0}


def xi(bins, angles):
    edges = sl.Angles.log_spaced(4, 200, angles)
    return sl.Layout.shear(bins, plus=edges, minus=edges)


def three_by_two(bins, angles):
    edges, autos = sl.Angles.log_spaced(15, 200, angles), [(n, n) for n in range(1, bins + 1)]
    parts = [
        sl.Layout.for_pairs(pairs, plus=edges, minus=None).renamed(kind)
        for kind, pairs in ((GAMMA_T, ordered_pairs(bins, bins)), (W_THETA, autos))
    ]
    return sl.Layout.joined([xi(bins, angles), *parts])


def cosebis(bins, modes):
    return sl.Cosebis(theta_min=1, theta_max=200, n_max=modes).layout(bins)


def band_powers(bins, bands):
    return sl.BandPowers(1, 200, np.geomspace(100, 2000, bands + 1)).layout(bins)


# The layout's maker, and its numbers of redshift bins and of scales.
CASES = {
    "tatt_small": (xi, 2, 5),
    "tatt_large": (xi, 9, 16),
    "cosebis_small": (cosebis, 2, 3),
    "cosebis_large": (cosebis, 9, 18),
    "bands_small": (band_powers, 2, 4),
    "bands_large": (band_powers, 9, 12),
    "3x2pt_small": (three_by_two, 2, 5),
    "3x2pt_large": (three_by_two, 8, 14),
}


def timed(seconds, name, work):
    began = time.perf_counter()
    result = work()
    seconds[name] = time.perf_counter() - began
    return result


def from_python(name, folder):
    """The number of points and parameters, and the seconds of each step."""
    (maker, count, scales), seconds = CASES[name], {}
    layout, bins, survey = maker(count, scales), sl.smail(bins=count), dict(SURVEY)
    alignments = TATT if name.startswith("tatt") else {"A": 0.5}
    truth, lenses = TRUTH | alignments, None
    priors = truth | {"omega_m": (0.15, 0.5), "S_8": (0.6, 1.0), "n_s": (0.9, 1.05)}
    priors |= {key: (value - 1, value + 1) for key, value in alignments.items()}
    priors |= {f"m{n}": sl.Normal(0, 0.01) for n in range(1, count + 1)}
    priors |= {f"wl_photoz_errors--bias_{n}": sl.Normal(0, 0.005) for n in range(1, count + 1)}
    if maker is three_by_two:
        lenses = sl.smail(bins=np.linspace(0.2, 1.1, count + 1).tolist())
        truth |= {f"b{n}": 1.5 for n in range(1, count + 1)}
        priors |= {f"b{n}": (0.8, 1.5, 3) for n in range(1, count + 1)}
        survey["lens_density"] = 0.2
    model = sl.ShearModel(bins, layout, lenses=lenses, ia="tatt" if "A1" in truth else "nla")
    signal = timed(seconds, "model", lambda: model(truth))
    covariance = timed(seconds, "covariance", lambda: model.covariance(truth, **survey))
    noise = np.linalg.cholesky(covariance) @ np.random.default_rng(0).standard_normal(len(signal))
    data = sl.Measurement(layout, signal + noise, covariance)
    sl.write_twopoint(folder / "data.fits", data, bins, lenses=lenses)
    analysis = timed(seconds, "set-up", lambda: sl.Analysis(model, data, priors))
    points = analysis.prior_transform(
        np.random.default_rng(0).uniform(0.3, 0.7, (100, len(analysis.start)))
    )
    timed(seconds, "100 calls", lambda: [analysis.log_posterior(point) for point in points])
    timed(seconds, "fisher", analysis.fisher)
    timed(seconds, "best fit", analysis.best_fit)
    chain = timed(seconds, "chain", lambda: analysis.sample(effective_samples=1000, seed=0))
    timed(seconds, "report", lambda: sl.Report(chain).save(folder / "python"))
    return len(layout), len(analysis.start), seconds, survey


def from_commands(name, folder, survey):
    """Seconds and megabytes, for the pipeline that `init` writes."""
    ini, data = folder / "pipeline.ini", folder / "data.fits"
    options = ["--set", "ia=tatt"] * name.startswith("tatt")
    costs = {"init": run("shearlike", "init", folder, "--data", data, *options)}
    with ini.open("a") as stream:
        stream.write("\n[survey]\n" + "".join(f"{key} = {x}\n" for key, x in survey.items()))
    blinded = "--out", folder / "blinded.fits", "--key", folder / "key"
    return costs | {
        "set-up": run("cosmosis", ini, "-p", "runtime.sampler=test"),
        "covariance": run("shearlike", "covariance", ini, "--out", folder / "covariance.npy"),
        "blind": run("shearlike", "blind", ini, *blinded),
        "chain": run("cosmosis", ini, "-p", "hmc.effective_samples=1000", "hmc.seed=0"),
        "report": run("shearlike", "report", folder / "chain.txt", "--out", folder / "report"),
    }


if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        with sl.quiet(), tempfile.TemporaryDirectory() as temporary:
            size, varied, times, described = from_python(case, Path(temporary))
            print(f"{case}: {size} points, {varied} parameters")
            print(
                "  Python:   " + ", ".join(f"{step} {s:.2f} s" for step, s in times.items()),
                flush=True,
            )
            commands = from_commands(case, Path(temporary), described).items()
            print(
                "  Commands: " + ", ".join(f"{step} {s:.1f} s" for step, (s, _) in commands),
                flush=True,
            )
