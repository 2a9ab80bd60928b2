"""The emulator against exact CAMB, through whole pipelines on one core.

`make bench` runs it with no arguments: kids1000.ini's speed, alone and with a BAO likelihood. With
`--accuracy` it compares a pipeline's predictions over its posterior and over its prior.
"""

import argparse
import contextlib
import io
import sys
import tempfile
import time
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
from cosmosis import logs
from scipy.interpolate import CubicSpline
from threadpoolctl import threadpool_limits

from shearlike import Analysis
from shearlike.emulator.backend import OutsideTrainingWarning
from shearlike.emulator.shifts import subsample
from shearlike.errors import UnphysicalError
from shearlike.formats.chains import read_chain
from shearlike.messages import quiet
from shearlike.theory.cosmology import Cosmology
from support import pipelines

ROUNDS, CALLS = 5, 300
BURN_IN, THIN = 1000, 400
random = np.random.default_rng(0)


def build(name, sampler, **changes):
    with contextlib.redirect_stdout(io.StringIO()):
        pipeline = pipelines.build(name, runtime={"sampler": sampler}, **changes)
    pipeline.debug = False  # or it lists every point at which the model does not exist
    return pipeline


def both(name, sampler, **changes):
    backends = ("camb_emulated", "camb")
    return [build(name, sampler, power={"backend": backend}, **changes) for backend in backends]


def with_bao(name, folder):
    """The pipeline, followed by a module that stands where DESI's does and costs nothing."""
    (folder := Path(folder, "likelihood/bao/desi-dr2")).mkdir(parents=True)
    with contextlib.redirect_stdout(io.StringIO()):
        modules = pipelines.settings(name).get("pipeline", "modules")
    bao = pipelines.foreign(folder, "bao", "block['distances', 'rs_zdrag']")
    return build(name, "emcee", pipeline={"modules": f"{modules} bao"}, bao=bao)


def from_prior(pipeline):
    return pipeline.denormalize_vector_from_prior(random.random(pipeline.nvaried))


def timed(pipeline, calls):
    """CPU seconds for each of `calls` points of the prior at which the model exists."""
    times = []
    while len(times) < calls:
        point, start = from_prior(pipeline), time.process_time()
        if np.isfinite(pipeline.posterior(point)[0]):
            times.append(time.process_time() - start)
    return times


def speed(name):
    """Take turns, so that both sides meet the same conditions."""
    emulated, exact = both(name, "emcee")
    with tempfile.TemporaryDirectory() as folder:
        bao = with_bao(name, folder)
    rounds = [(timed(emulated, CALLS), timed(bao, CALLS), timed(exact, 1)) for _ in range(ROUNDS)]
    fast, joint, slow = (1e3 * np.median(times) for times in zip(*rounds, strict=True))
    print(f"\n{name}.ini, parameters to ln L{'median':>14}{'ratio':>9}")
    for backend, cost in (("camb", slow), ("camb_emulated", fast)):
        print(f"  {'backend = ' + backend:<32}{cost:9.3f} ms{slow / cost:8.0f}×")
    print(f"  {'  and a BAO likelihood':<32}{joint:9.3f} ms{joint / fast - 1:+9.0%}")


def power_errors(ours, theirs, section):
    """Fractional errors of P(k, z) for 0.01 < k < 1 h/Mpc and z < 2."""
    (z, k, power), (exact_z, _, exact) = (
        block.get_grid(section, "z", "k_h", "p_k") for block in (ours, theirs)
    )
    kept, low = (k > 0.01) & (k < 1), exact_z < 2.5  # further on, CAMB's halofit may jump
    exact = np.exp(CubicSpline(exact_z[low], np.log(exact[low]))(z[z < 2]))
    return abs(power[z < 2] / exact - 1)[:, kept].ravel()


def differences(emulated, exact, point):
    """Δχ² between the two predictions, and the errors of P(k), distances and the sound horizon."""
    if (theirs := exact.run_parameters(point)) is None:
        return None
    ours = emulated.run_parameters(point)
    gap = ours["data_vector", "shear_theory"] - theirs["data_vector", "shear_theory"]
    lengths = [
        np.hstack([block["distances", "d_m"][1:], block["distances", "h"]])
        for block in (ours, theirs)
    ]
    return (
        gap @ theirs["data_vector", "shear_inverse_covariance"] @ gap,
        *(power_errors(ours, theirs, f"matter_power_{kind}") for kind in ("lin", "nl")),
        abs(lengths[0] / lengths[1] - 1).max(),
        abs(ours["distances", "rs_zdrag"] / theirs["distances", "rs_zdrag"] - 1),
    )


def report(label, emulated, exact, points):
    rows = list(filter(None, (differences(emulated, exact, point) for point in points)))
    chi2, linear, nonlinear, distances, horizon = zip(*rows, strict=True)
    print(f"\n{len(rows)} points from {label}")
    print(f"  Δχ²: median {np.median(chi2):.2g}, worst {max(chi2):.2g}")
    for name, errors in (("linear", linear), ("non-linear", nonlinear)):
        within = np.mean([row.max() < 3e-3 for row in errors])
        # Grids are finer where baryons dominate, but each cosmology counts the same.
        weights = np.hstack([np.full(len(row), 1 / len(row)) for row in errors])
        most = np.quantile(np.hstack(errors), 0.95, weights=weights, method="inverted_cdf")
        print(
            f"  {name} P(k): 95% of values within {most:.3%}, worst {np.hstack(errors).max():.2%}; "
            f"{within:.0%} of cosmologies within 0.3% everywhere"
        )
    print(f"  worst distance {max(distances):.4%}, sound horizon {max(horizon):.4%}", flush=True)


def from_posterior(name, path, count):
    """From a chain, or else from a short one that is made here."""
    if path:
        chain = read_chain(path)
        return chain.samples[subsample(len(chain.samples), chain.weights, count), : chain.varied]
    with quiet():
        analysis = Analysis.from_ini(f"pipelines/{name}.ini")
        flat_priors = np.diag(12 / np.ptp(analysis.limits, axis=1) ** 2)
        start, covariance = analysis.start, np.linalg.inv(analysis.fisher() + flat_priors)
    widths = np.sqrt(np.diag(covariance))
    # Metropolis steps, with the Fisher matrix as the proposal.
    correlation = covariance / np.outer(widths, widths) / len(start)
    steps = widths * random.multivariate_normal(0 * start, correlation, BURN_IN + THIN * count)
    points, level = [start], analysis.log_posterior(start)
    for step in steps:
        proposed = analysis.log_posterior(points[-1] + step)
        if accepted := proposed - level > -random.exponential():
            level = proposed
        points.append(points[-1] + accepted * step)
    spread = np.std(points[BURN_IN:], axis=0)[:6]
    print(f"\nStandard deviations of the first parameters: {np.array2string(spread, precision=2)}")
    return points[BURN_IN + THIN :: THIN]


def accuracy(name, path, count):
    emulated, exact = both(name, "test")
    report("the posterior", emulated, exact, from_posterior(name, path, count))
    report("the prior", emulated, exact, [from_prior(exact) for _ in range(count)])


def accuracy_with_everything_varied(name, count):
    more = {"omega_k": "-0.1 0 0.1", "mnu": "0 0.06 0.6", "w": "-2 -1 -0.4", "wa": "-2 0 2"}
    emulated, exact = both(name, "test", values={pipelines.COSMOLOGY: more})
    points = [from_prior(exact) for _ in range(count)]
    report("the prior, with curvature, neutrinos and w0wa", emulated, exact, points)


def accuracy_near_w_plus_wa_zero(name, count):
    """Cosmologies of the prior, by their early dark energy. Other parameters are at the start."""
    emulated, exact = both(name, "test")
    varied = [p.section == pipelines.COSMOLOGY for p in exact.varied_params]
    names = [p.name for p in exact.varied_params]
    for least, most in pairwise((0, 0.001, 0.05, 0.2, 0.5)):
        points = []
        while len(points) < count:
            point = np.where(varied, from_prior(exact), exact.start_vector())
            values = dict(zip(names, point, strict=True))
            given = {key: values[key] for key in ("omega_m", "omega_b", "h0", "n_s", "w", "wa")}
            with contextlib.suppress(UnphysicalError):
                if least < Cosmology(sigma_8=1, **given).early_dark_energy < most:
                    points.append(point)
        report(f"the prior, with early dark energy of {least} to {most}", emulated, exact, points)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipeline", nargs="?", default="kids1000")
    parser.add_argument("chain", nargs="?", help="with --accuracy; by default one is sampled")
    parser.add_argument("--accuracy", action="store_true")
    parser.add_argument("--extended", action="store_true", help="accuracy with more varied")
    parser.add_argument("--early-dark-energy", action="store_true", help="accuracy as w + wa → 0")
    parser.add_argument("--points", type=int, default=50, help="from each of posterior and prior")
    arguments = parser.parse_args()
    logs.set_verbosity("muted")
    warnings.simplefilter("ignore", OutsideTrainingWarning)
    import camb  # noqa: F401  (loaded now, so that the limit covers its threads)

    if arguments.pipeline != "lsst_y1" and not (pipelines.DATA / arguments.pipeline).is_dir():
        print(f"\nThe emulator is skipped: it needs `shearlike fetch {arguments.pipeline}`.")
        sys.exit()
    with threadpool_limits(1):
        if arguments.accuracy or arguments.chain:
            accuracy(arguments.pipeline, arguments.chain, arguments.points)
        elif arguments.extended:
            accuracy_with_everything_varied(arguments.pipeline, arguments.points)
        elif arguments.early_dark_energy:
            accuracy_near_w_plus_wa_zero(arguments.pipeline, arguments.points)
        else:
            speed(arguments.pipeline)
