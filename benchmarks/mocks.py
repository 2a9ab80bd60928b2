"""`make bench`: the paper's light cones on two cores, beside TreeCorr on the same field."""

import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from timing import run

from shearlike.cli.mocks import plan_from_pipeline
from shearlike.mocks.simulator import Simulator
from shearlike.theory import lin2019
from support import small_surveys

PIPELINE = Path("pipelines/lin2019.ini")
FEW, MORE = 2, 26


def command(count):
    with tempfile.TemporaryDirectory() as folder:
        arguments = [PIPELINE, "--count", count, "--workers", 2, "--out", Path(folder) / "m.npz"]
        return run("shearlike", "mocks", *arguments)


def main():
    (few, _), (more, peak) = command(FEW), command(MORE)
    whole = few + (more - few) / (MORE - FEW) * (lin2019.REALIZATIONS - FEW)
    print(f"\n932 light cones on two workers, scaled from {MORE}: {whole / 60:.1f} minutes")
    print(f"Peak memory of a worker: {peak:.0f} MB")

    plan, random = plan_from_pipeline(PIPELINE), np.random.default_rng(0)
    simulator, geometry = Simulator(plan.shells, plan.survey), plan.survey.geometry
    simulator(0, 0)
    start = time.perf_counter()
    simulator(0, 1)
    ours = time.perf_counter() - start

    catalogues, count = [], round(100 * 3600 * lin2019.SURVEY["density"])
    for maps in simulator.light_cone(random)[[4, 9]]:
        y, x = random.uniform(0, geometry.field, (2, count))
        own = small_surveys.galaxies(maps, geometry.pixel, y.astype(int), x.astype(int))
        noisy = {key: own[key] + random.normal(0, 0.29, count) for key in ("g1", "g2")}
        catalogues.append(noisy | {"x": x * geometry.pixel, "y": y * geometry.pixel})
    edges = np.geomspace(plan.survey.edges["plus"][0], plan.survey.edges["minus"][-1], 29)
    theirs = 0
    for other, pairs in zip(catalogues, (10, 45), strict=True):
        start = time.perf_counter()
        small_surveys.treecorr_pair(catalogues[0], other, edges)
        theirs += pairs * (time.perf_counter() - start)
    print(
        f"One light cone on one core, simulated and measured with and without noise: {ours:.2f} s"
    )
    print(f"TreeCorr, once, scaled from 2 pairs to 55: {theirs:.0f} s, {theirs / ours:.0f}×")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
