"""`make bench`: what each density adds to an evaluation, and the cost of an assessment."""

import tempfile
import timeit
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from timing import run

from shearlike.assessment.cross_validation import DENSITIES
from shearlike.assessment.folds import MockSet
from shearlike.likelihood.compression import Pca
from shearlike.vectors.layout import Layout
from support import shipped_ensemble

random = np.random.default_rng(0)


def skewed(count, points):
    """So far from Gaussian that no density falls back on it."""
    return random.gamma(2, size=(count, points)) / np.arange(1, points + 1)


def densities():
    print(
        f"\nMilliseconds that a density adds{'':<8}"
        + "".join(f"{n:>13}" for n in list(DENSITIES)[1:])
    )
    for count, points, compression in (
        (932, 770, Pca(components=150)),
        (932, 770, None),
        (10_000, 12, None),
    ):
        training, times = MockSet(Layout.unlabelled(points), skewed(count, points)), []
        for setting in DENSITIES.values():
            like = training.likelihood(setting._replace(compression=compression))
            theory = training.mocks[0]
            times.append(min(timeit.repeat(lambda f=like, x=theory: f(x), number=100)) * 10)
            assert like.is_gaussian == (setting.density == "gaussian")
        title = f"{count} mocks, {like.points} of {points}"
        print(f"  {title:<38}" + "".join(f"{own - times[0]:13.3f}" for own in times[1:]))


def commands(folder):
    np.save(folder / "large.npy", skewed(10_000, 2310))
    cases = {
        "assess, 932 × 770, with lin2019.ini": [
            "assess",
            shipped_ensemble.PATH,
            "--pipeline",
            "pipelines/lin2019.ini",
        ],
        "assess, 10,000 × 2,310": ["assess", folder / "large.npy"],
        "reproduce": ["reproduce"],
    }
    for title, arguments in cases.items():
        seconds, megabytes = run("shearlike", *arguments, "--out", folder, "--overwrite")
        print(f"{title}: {seconds:.0f} s, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        densities()
    with tempfile.TemporaryDirectory() as name:
        commands(Path(name))
