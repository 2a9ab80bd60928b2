"""`make coverage`: how often the default error bars hold the truth, as docs/accuracy.md reports."""

import sys

import numpy as np
from threadpoolctl import threadpool_limits

from shearlike.formats.mocks import read_mocks
from shearlike.theory import lin2019
from support import coverage, verdicts


def show(title, rows):
    print(f"\n{title:<44}   68.3%   95.4%   volume", flush=True)
    for (name, parameters), (inner, outer, volume) in rows.items():
        print(f"  {name:<26}{parameters:3d} parameters {inner:8.1%}{outer:8.1%}{volume:9.3g}")


def main(extended):
    show("60 Gaussian ensembles", coverage.on_gaussian_mocks(60, trials=1000))
    mocks, fresh = np.split(read_mocks(extended).on(coverage.LAYOUT).mocks, [lin2019.REALIZATIONS])
    errors = fresh - np.vstack([mocks, fresh]).mean(axis=0)
    show(f"{len(fresh)} fresh light cones", coverage.measure(mocks, errors))
    for density in ("edgeworth", "knn", "spectral", "copula"):
        chosen = {"names": ["none", "PCA 150", "MOPED"], "counts": [2], "density": density}
        show(f"The same, with density = {density}", coverage.measure(mocks, errors, **chosen))

    covariance = coverage.set_up()[0]
    print("\nGaussian ensembles called non-Gaussian")
    for count, step, seeds in ((932, 1, 100), (100, 7, 1000), (5000, 70, 1000)):
        own = covariance[::step, ::step]
        rate = verdicts.false_alarms(own, count, seeds=seeds)
        print(f"  {count} mocks of {len(own)} points, {seeds} seeds: {rate:.1%}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1])
