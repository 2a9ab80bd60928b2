"""`make bench`: how closely blinding moves S8 by the hidden amount, and what it does to χ².

With `--chains`, the posterior's mean is measured as well as its peak, which takes some minutes.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import shearlike as sl
from shearlike.analysis.hidden_shift import BestFit
from shearlike.analysis.whole_file import FilePoints
from support.blinding import key_with, refitted
from support.pipelines import DATA

SURVEYS = {
    "kids1000": "kids1000/xipm.fits",
    "kids1000_cosebis": "kids1000/cosebis.fits",
    "kids_legacy": "kids_legacy/KiDS_Legacy_cosebis.fits",
    "des_y3": "des_y3/xipm_with_kids_cosebis.fits",
}
EFFECTIVE_SAMPLES = 10_000


def posterior(analysis):
    """The mean of S8 and its standard deviation."""
    chain = analysis.sample(effective_samples=EFFECTIVE_SAMPLES, seed=1)
    return chain.mean("S_8"), np.std(chain["S_8"])


def measure(name, folder, chains):
    pipeline, source = f"pipelines/{name}.ini", DATA / SURVEYS[name]
    before = refitted(pipeline)
    (like,) = before.analysis.likelihoods.values()
    sigma = BestFit(before.analysis, [like], FilePoints.all_of(like.fitted.whole.layout)).s8_error()
    mean, width = posterior(before.analysis) if chains else (np.nan, np.nan)
    for sigmas in (-3, 3):
        shift, out, began = sigmas * sigma, folder / f"{name}{sigmas}.fits", time.perf_counter()
        sl.blind(pipeline, out, key=out.with_suffix(".key"), same_shift_as=key_with(folder, shift))
        seconds, after = time.perf_counter() - began, refitted(pipeline, source, out)
        line = f"{name:<18}{sigmas:+d}σ = {shift:+.4f} in {seconds:4.1f} s: the best fit misses by "
        line += f"{(after.s8 - before.s8 - shift) / sigma:+.3f}σ"
        if chains:
            line += f", the mean by {(posterior(after.analysis)[0] - mean - shift) / width:+.3f}σ"
        print(f"{line}, and χ² changes by {after.chi2 - before.chi2:+.2f}", flush=True)


if __name__ == "__main__":
    names = [name for name in SURVEYS if name in sys.argv] or SURVEYS
    if not (DATA / "kids1000").is_dir():
        sys.exit(print("Skipped: this needs the survey files in $SHEARLIKE_DATA."))
    print("Blinding (targets: S8 within 0.1σ, χ² within 1)")
    with tempfile.TemporaryDirectory() as scratch, sl.quiet():
        for survey in names:
            measure(survey, Path(scratch), "--chains" in sys.argv)
