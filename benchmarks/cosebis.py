"""The cost of COSEBIs and band powers beside ξ±, and KiDS's chains from an empty cache.

It needs `shearlike fetch kids1000 kids_legacy`. `--no-chains` leaves the chains out.
"""

import sys
import time

import numpy as np
from timing import chain

import shearlike as sl

# The published S8 with its two errors, and the seconds that a chain should take on two cores.
CHAINS = {
    "kids_legacy": ("0.815 +0.016 -0.021", 60),
    "kids1000_cosebis": ("0.759 +0.024 -0.021", 180),
    "kids1000_band_powers": ("0.760 +0.016 -0.038", 180),
}


def evaluations():
    """CPU time for ln L, at the same points for each statistic of KiDS-1000."""
    names = ["kids1000", "kids1000_cosebis", "kids1000_band_powers"]
    with sl.quiet():
        analyses = [sl.Analysis.from_ini(f"pipelines/{name}.ini") for name in names]
    steps = 1e-3 * np.random.default_rng(0).standard_normal((10, 1))
    seconds = np.empty((60, len(names)))
    for repeat, number in np.ndindex(seconds.shape):
        analysis, began = analyses[number], time.process_time()
        for point in analysis.start + steps * np.ptp(analysis.limits, axis=1):
            analysis.log_likelihood(point)
        seconds[repeat, number] = (time.process_time() - began) / len(steps)
    best = np.median(seconds, axis=0)
    for name, cost in zip(names, best, strict=True):
        print(f"{name:<22}{1e3 * cost:.2f} ms, {cost / best[0]:.2f} of the cost of xi+ and xi-")


if __name__ == "__main__":
    evaluations()
    for pipeline in () if "--no-chains" in sys.argv else CHAINS:
        chain(pipeline, *CHAINS[pipeline])
