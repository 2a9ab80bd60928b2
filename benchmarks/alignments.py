"""TATT against FAST-PT and against NLA, and the joint DES + KiDS analysis against exact CAMB.

Each comparison takes turns within one run. With --chains, the two pipelines are also run to
convergence from an empty cache.
"""

import contextlib
import io
import sys
import time

import numpy as np
from cosmosis import logs
from timing import chain

import shearlike as sl
from shearlike.jobs.threads import one_blas_thread
from shearlike.plugin.pipelines import analysis_of
from shearlike.theory.matter.analytic import EisensteinHu
from shearlike.theory.matter.power_grid import on_our_wavenumbers
from shearlike.theory.tracers.loops import loop_integrals
from support import pipelines, tatt

AS_NLA = dict.fromkeys(["A1", "A2", "alpha1", "alpha2", "bias_ta", "z_piv"])
AS_NLA |= {"A": "-4.0 0.7 4.0", "alpha": "-4.0 -1.7 4.0", "z0": 0.62}


def milliseconds(functions, rounds, calls):
    """The median CPU time of each. Its argument differs at every call, which defeats any cache."""
    times = np.empty((rounds, len(functions)))
    for turn, column in np.ndindex(times.shape):
        steps = np.random.default_rng(turn).uniform(-1e-3, 1e-3, calls[column])
        start = time.process_time()
        for step in steps:
            functions[column](step)
        times[turn, column] = (time.process_time() - start) / len(steps)
    return 1e3 * np.median(times, axis=0)


def evaluation(name, **changes):
    logs.set_verbosity("silent")
    with contextlib.redirect_stdout(io.StringIO()):
        analysis = analysis_of(pipelines.build(name, **changes))
    ranges = np.ptp(analysis.limits, axis=1)
    return lambda step: analysis.row.run(analysis.start + step * ranges).log_likelihood()


def loop_terms():
    cosmology = sl.Cosmology(omega_m=0.3, omega_b=0.05, h0=0.7, n_s=0.96, sigma_8=0.8)
    linear = EisensteinHu()(cosmology).linear
    grid, power = on_our_wavenumbers(linear)
    ours, theirs = loop_integrals(grid), tatt.fast_pt(linear)
    errors = np.abs(np.array(ours(power[0])) / theirs() - 1)[:, (grid.k > 5e-3) & (grid.k < 1)]
    calls = [lambda step: ours((1 + step) * power[0]), lambda step: theirs(1 + step)]
    here, there = milliseconds(calls, 3, [200, 1])
    print(f"Loop terms: {here:.3f} ms, and FAST-PT {there:.0f} ms ({there / here:.0f} times)")
    print(f"  largest difference for k = 0.005 to 1 h/Mpc: {errors.max():.1e} (target: 1e-3)")


def surveys():
    nla = {"limber": {"ia": "nla"}, "values": {"intrinsic_alignment_parameters": AS_NLA}}
    calls = [evaluation("decade"), evaluation("decade", **nla)]
    with_tatt, with_nla = milliseconds(calls, 15, [50, 50])
    ratio = with_tatt / with_nla
    print(f"DECADE: TATT {with_tatt:.2f} ms, NLA {with_nla:.2f} ms, ratio {ratio:.2f} (target: 2)")
    calls = [evaluation("des_kids"), evaluation("des_kids", power={"backend": "camb"})]
    emulated, exact = milliseconds(calls, 2, [300, 1])
    print(
        f"DES + KiDS: {emulated:.2f} ms (target: 3), and {exact:.0f} ms with exact CAMB "
        f"({exact / emulated:.0f} times)"
    )


if __name__ == "__main__":
    with one_blas_thread():
        loop_terms()
    if not (pipelines.DATA / "decade").is_dir():
        sys.exit(print("The surveys are skipped: they need the files in $SHEARLIKE_DATA."))
    with one_blas_thread():
        surveys()
    if "--chains" in sys.argv:
        chain("decade", "0.791 +0.027 -0.032", 180)
        chain("des_kids", "0.790 +0.018 -0.014", 180)
