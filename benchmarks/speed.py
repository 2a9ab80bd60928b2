"""`make bench`: times on one core, as ratios to a peer that does the same work in the same run."""

import contextlib
import io
import subprocess
import sys
import tempfile
import time

import numpy as np
from cosmosis import logs
from threadpoolctl import threadpool_limits

from shearlike.theory import lin2019
from shearlike.theory.model import ShearModel
from shearlike.theory.redshift import smail
from shearlike.theory.statistics.correlation import SIGNS
from shearlike.vectors.angles import Angles
from shearlike.vectors.layout import Layout
from shearlike.vectors.matching import angles_for
from support import ccl, pipelines

ROUNDS = 9
PEER_ELL = np.geomspace(2, 6e4, 100)
START_UP = """
import contextlib, io, resource, sys, time
start = time.perf_counter()
from cosmosis import LikelihoodPipeline, logs
logs.set_verbosity("silent")
with contextlib.redirect_stdout(io.StringIO()):
    pipeline = LikelihoodPipeline("pipelines/lin2019.ini")
pipeline.posterior(pipeline.start_vector())
print(f"Set-up of lin2019.ini, imports included: {time.perf_counter() - start:.2f} s")
for point in [(0.05, 0.8), (0.1, 0.8), (0.3, 0.8)]:
    pipeline.posterior(point)
megabyte = 2**20 if sys.platform == "darwin" else 2**10
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / megabyte
print(f"Peak memory, with the finest grids in use: {peak:.0f} MB")
"""
random = np.random.default_rng(0)


def timed(function, calls):
    """Seconds for each of `calls` new cosmologies, drawn from the paper's prior."""
    times = []
    for point in random.uniform([0.05, 0.5], [0.6, 1.1], (calls, 2)):
        start = time.perf_counter()
        function(point)
        times.append(time.perf_counter() - start)
    return times


def peer(bins, layout):
    """pyccl with its default settings, at the bins' centres: averaging would cost it more."""
    theta = {sign: angles_for(layout[layout.rows_of(kind)]).centres for sign, kind in SIGNS.items()}

    def predict(point):
        universe, spectra = ccl.shear_spectra(lin2019.cosmology(*point), bins, PEER_ELL)
        return [ccl.correlation(universe, PEER_ELL, spectra, sign, theta[sign]) for sign in theta]

    return predict


def compare(title, theirs, ours, rounds=ROUNDS):
    """Take turns, so that a busy machine slows both sides alike."""
    contenders = {"pyccl": (theirs, 1)} | {name: (run, 300) for name, run in ours.items()}
    times = {name: [] for name in contenders}
    for warming_up in [True] + [False] * rounds:
        for name, (run, calls) in contenders.items():
            times[name] += timed(run, calls) * (not warming_up)
    print(f"\n{title:<52}{'median':>12}{'ratio':>9}{'mean':>12}{'ratio':>9}")
    for name, own in times.items():
        cells = [
            f"{1e3 * average(own):9.3f} ms{average(times['pyccl']) / average(own):8.0f}×"
            for average in (np.median, np.mean)
        ]
        print(f"  {name:<50}{''.join(cells)}")


def through_cosmosis(**changes):
    with contextlib.redirect_stdout(io.StringIO()):
        return pipelines.build(runtime={"sampler": "emcee"}, **changes).posterior


def through_python(bins, layout):
    model = ShearModel(bins, layout, backend="eisenstein_hu")
    return lambda point: model(lin2019.cosmology(*point))


def main():
    logs.set_verbosity("silent")
    subprocess.run([sys.executable, "-c", START_UP], check=True)
    with tempfile.TemporaryDirectory() as folder:
        with_foreign = {
            "pipeline": {"modules": "nz power limber xi other like"},
            "other": pipelines.foreign(folder, "idle"),
        }
        ours = {
            "CosmoSIS, parameters to ln L": through_cosmosis(),
            "the same, with density = edgeworth": through_cosmosis(like={"density": "edgeworth"}),
            "the same, with a foreign module before like": through_cosmosis(**with_foreign),
            "Python, parameters to xi": through_python(smail(), lin2019.layout()),
        }
    compare("lin2019.ini: 10 bins, 770 points", peer(smail(), lin2019.layout()), ours)

    for count, angles in ((1, 10), (20, 30)):
        edges = Angles.bins(np.geomspace(1, 300, angles + 1))
        case = smail(bins=count), Layout.shear(count, plus=edges, minus=edges)
        ours = {"Python, parameters to xi": through_python(*case)}
        compare(f"{count} bins, {angles} angles, curved sky", peer(*case), ours, rounds=3)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
