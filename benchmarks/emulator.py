"""The emulator against exact CAMB, through whole pipelines on one core.

`make bench` runs it with no arguments: kids1000.ini's speed. Given a pipeline's name and a chain
made with it, it also compares predictions over that posterior and over the prior.
"""

import argparse
import contextlib
import io
import sys
import time
import warnings

import numpy as np
from cosmosis import logs
from threadpoolctl import threadpool_limits

from shearlike.emulator.backend import OutsideTrainingWarning
from shearlike.emulator.shifts import subsample
from shearlike.formats.chains import read_chain
from support import pipelines

ROUNDS, CALLS = 5, 300
random = np.random.default_rng(0)


def both(name, sampler):
    with contextlib.redirect_stdout(io.StringIO()):
        pair = [
            pipelines.build(name, runtime={"sampler": sampler}, power={"backend": backend})
            for backend in ("camb_emulated", "camb")
        ]
    for pipeline in pair:
        pipeline.debug = False  # or it lists every point at which the model does not exist
    return pair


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
    rounds = [(timed(emulated, CALLS), timed(exact, 1)) for _ in range(ROUNDS)]
    fast, slow = (1e3 * np.median(times) for times in zip(*rounds, strict=True))
    print(f"\n{name}.ini, parameters to ln L{'median':>14}{'ratio':>9}")
    for backend, own in (("camb", slow), ("camb_emulated", fast)):
        print(f"  {'backend = ' + backend:<32}{own:9.3f} ms{slow / own:8.0f}×")


def differences(emulated, exact, points):
    """Δχ² between the two predictions, and its root as a share of the signal-to-noise ratio."""
    rows = []
    for point in points:
        if (block := exact.run_parameters(point)) is not None:
            theory, precision = (
                block["data_vector", f"shear_{key}"] for key in ("theory", "inverse_covariance")
            )
            gap = emulated.run_parameters(point)["data_vector", "shear_theory"] - theory
            chi2 = gap @ precision @ gap
            rows.append((chi2, 100 * np.sqrt(chi2 / (theory @ precision @ theory))))
    return np.array(rows)


def accuracy(name, path, count):
    emulated, exact = both(name, "test")
    chain = read_chain(path)
    draws = {
        "posterior": chain.samples[subsample(len(chain.samples), chain.weights, count)],
        "prior": np.array([from_prior(exact) for _ in range(count)]),
    }
    print(f"\n{'':<22}{'Δχ²: median':>12}{'worst':>9}{'error: median':>16}{'worst':>9}")
    for region, points in draws.items():
        found = differences(emulated, exact, points[:, : chain.varied])
        (median, typical), (worst, largest) = np.median(found, axis=0), found.max(axis=0)
        label = f"{len(found)} from the {region}"
        print(f"{label:<22}{median:12.2g}{worst:9.2g}{typical:15.2g}%{largest:8.2g}%")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipeline", nargs="?", default="kids1000")
    parser.add_argument("chain", nargs="?")
    parser.add_argument("--points", type=int, default=50, help="from each of posterior and prior")
    arguments = parser.parse_args()
    logs.set_verbosity("muted")
    warnings.simplefilter("ignore", OutsideTrainingWarning)
    import camb  # noqa: F401  (loaded now, so that the limit covers its threads)

    if not (pipelines.DATA / arguments.pipeline).is_dir():
        print(f"\nThe emulator is skipped: it needs `shearlike fetch {arguments.pipeline}`.")
        sys.exit()
    with threadpool_limits(1):
        speed(arguments.pipeline)
        if arguments.chain:
            accuracy(arguments.pipeline, arguments.chain, arguments.points)
