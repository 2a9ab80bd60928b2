"""`Analysis` against CosmoSIS and against a loop, and CosmoSIS against release 0.1.0.

Each comparison takes turns within one run, so that a busy machine slows both sides alike.
"""

import contextlib
import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
from cosmosis import logs
from loky import cpu_count

import shearlike as sl
from shearlike.jobs.threads import one_blas_thread
from support import pipelines

RELEASE, ROUNDS, POINTS = "943af6a", 15, 10_000
# For each line that it reads, this prints the median seconds of 400 calls.
TIMER = """
import contextlib, io, sys, time
import numpy as np
from cosmosis import LikelihoodPipeline, logs
from threadpoolctl import threadpool_limits
logs.set_verbosity("silent")
with contextlib.redirect_stdout(io.StringIO()):
    pipeline = LikelihoodPipeline("pipelines/lin2019.ini")
threadpool_limits(1)  # as while a sampler runs
for seed in sys.stdin:
    times = []
    for point in np.random.default_rng(int(seed)).uniform([0.05, 0.5], [0.6, 1.1], (400, 2)):
        start = time.perf_counter()
        pipeline.posterior(point)
        times.append(time.perf_counter() - start)
    print(np.median(times), flush=True)
"""


def against_the_release():
    archive = subprocess.run(["git", "archive", RELEASE], capture_output=True)
    if archive.returncode:
        return print("\nThe comparison with 0.1.0 is skipped: it needs the git history.")
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as release:
            release.extractall(folder, filter="data")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        timers = [
            subprocess.Popen(
                [sys.executable, "-c", TIMER],
                cwd=root,
                env=os.environ | {"PYTHONPATH": str(Path(root, "src"))},
                **pipes,
            )
            for root in (folder, pipelines.ROOT)
        ]

        def ask(timer, seed):
            print(seed, file=timer.stdin, flush=True)
            return 1e3 * float(timer.stdout.readline())

        rounds = [[ask(timer, seed) for timer in timers] for seed in range(ROUNDS + 1)]
        for timer in timers:
            timer.communicate()
    then, now = np.median(rounds[1:], axis=0)
    print(f"\nlin2019.ini through CosmoSIS: {now:.3f} ms, against {then:.3f} ms for 0.1.0")


def seconds(function, points):
    start = time.perf_counter()
    for point in points:
        function(point)
    return time.perf_counter() - start


def against_cosmosis_and_a_loop(name):
    with contextlib.redirect_stdout(io.StringIO()):
        analysis = sl.Analysis.from_ini(f"pipelines/{name}.ini")
        pipeline = pipelines.build(name, runtime={"sampler": "emcee"})
    points = analysis.prior_transform(
        np.random.default_rng(0).random((POINTS, len(analysis.start)))
    )
    analysis.log_posterior(points[:200])
    with one_blas_thread():
        rounds = [
            [seconds(run, some) for run in (analysis.log_posterior, pipeline.posterior)]
            for some in np.split(points[: 200 * ROUNDS], ROUNDS)
        ]
    python, cosmosis = 1e3 * np.median(rounds, axis=0) / 200
    print(f"\n{name}.ini, {len(analysis.start)} parameters, at points drawn from the prior")
    print(f"  One point: {python:.3f} ms from Python, {cosmosis:.3f} ms through CosmoSIS")
    together, looped = np.median(
        [
            [seconds(analysis.log_posterior, given) for given in ([points], points)]
            for _ in range(3)
        ],
        axis=0,
    )
    print(
        f"  {POINTS} points on {cpu_count()} cores: {together:.2f} s in one call, {looped:.2f} s "
        f"in a loop, a ratio of {together / looped:.2f}"
    )


if __name__ == "__main__":
    logs.set_verbosity("silent")
    against_the_release()
    against_cosmosis_and_a_loop("lin2019")
    if (pipelines.DATA / "kids1000").is_dir():
        against_cosmosis_and_a_loop("kids1000")
