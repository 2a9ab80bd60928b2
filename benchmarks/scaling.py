"""`make bench`: each interface on small and large inputs, to show anything that grows too fast."""

import contextlib
import io
import tempfile
import time
from pathlib import Path

import numpy as np
from cosmosis import Inifile, LikelihoodPipeline, logs
from threadpoolctl import threadpool_limits
from timing import run

from shearlike.formats.twopoint import write_twopoint
from shearlike.theory import lin2019
from shearlike.theory.covariance import gaussian_covariance
from shearlike.theory.model import ShearModel
from shearlike.theory.redshift import smail
from shearlike.vectors.angles import Angles
from shearlike.vectors.layout import Layout
from shearlike.vectors.measurement import Measurement

# Redshift bins, angles, rows of n(z) and mocks. Every bin brings two nuisance parameters.
CASES = [
    (1, 10, 100, 100),
    (1, 30, 5000, 10_000),
    (5, 30, 5000, 10_000),
    (15, 8, 5000, 0),
    (20, 10, 300, 100),
]
random = np.random.default_rng(0)


def survey(folder, count, angles, rows, mocks):
    """The arguments of `shearlike init` for a simulated one."""
    edges, bins = Angles.log_spaced(2, 300, angles), smail(bins=count)
    layout = Layout.shear(count, plus=edges, minus=edges)
    model = ShearModel(bins, layout, backend="eisenstein_hu")
    covariance = gaussian_covariance(
        layout, model.spectra(lin2019.cosmology()), area=2000, density=1, shape_noise=0.29
    )
    draws = random.standard_normal((mocks + 1, len(layout))) @ np.linalg.cholesky(covariance).T
    draws += model(lin2019.cosmology())
    write_twopoint(folder / "data.fits", Measurement(layout, draws[0], covariance))
    z = (np.arange(rows) + 0.5) * 3 / rows
    np.savetxt(folder / "nz.txt", np.column_stack([z, *(np.interp(z, bins.z, n) for n in bins.n)]))
    np.save(folder / "mocks.npy", draws[1:])
    files = {"data": "data.fits", "nz": "nz.txt"} | ({"mocks": "mocks.npy"} if mocks else {})
    return len(layout), [f"--{flag}={folder / name}" for flag, name in files.items()]


def evaluation(path):
    """Milliseconds."""
    with contextlib.redirect_stdout(io.StringIO()), threadpool_limits(1):
        pipeline, times = LikelihoodPipeline(Inifile(str(path))), []
        start, widths = pipeline.start_vector(), [p.width() for p in pipeline.varied_params]
        for point in start + 0.01 * random.normal(size=(100, len(start))) * widths:
            began = time.perf_counter()
            pipeline.posterior(point)
            times.append(time.perf_counter() - began)
    return 1e3 * np.median(times), len(start)


def main():
    logs.set_verbosity("silent")
    print(f"\nshearlike --help: {min(run('shearlike', '--help')[0] for _ in range(5)):.2f} s")
    print(
        "bins angles n(z) mocks points parameters | ms a call | s and MB: init, set-up, hmc, plot"
    )
    for case in CASES:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            points, files = survey(folder, *case)
            ini, short = folder / "pipeline.ini", ["hmc.effective_samples=1000", "hmc.r_hat=1.05"]
            costs = [
                run("shearlike", "init", folder, *files, "--set", "backend=eisenstein_hu"),
                run("cosmosis", ini, "-p", "runtime.sampler=test"),
                run("cosmosis", ini, "-p", *short, "hmc.max_samples=4000"),
                run("shearlike", "plot", folder / "chain.txt"),
            ]
            milliseconds, parameters = evaluation(ini)
        sizes = "".join(f"{size:6d}" for size in (*case, points, parameters))
        print(
            f"{sizes}     | {milliseconds:9.2f} |"
            + "".join(f"{s:7.1f}{mb:6.0f}" for s, mb in costs),
            flush=True,
        )


if __name__ == "__main__":
    main()
