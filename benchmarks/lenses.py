"""3×2pt on one core, as ratios to pyccl in the same run: DES Y3's model, 10 + 10 bins, and N5K.

With --chain, also DES Y1's chain on all cores. It needs `shearlike fetch sacc`, and for N5K
that challenge's files in $SHEARLIKE_DATA/n5k.
"""

import resource
import sys
import time

import numpy as np
import pyccl
import timing
from threadpoolctl import threadpool_limits

import shearlike as sl
from shearlike.vectors.layout import GAMMA_T, W_THETA, XI_MINUS, XI_PLUS
from shearlike.vectors.spectra import ARCMIN, all_pairs, ordered_pairs
from support import ccl, n5k
from support.lenses import DES_EDGES, DES_Y1, chi2, des_y3_reference, layout_of
from support.pipelines import DATA

ROUNDS, CALLS = 3, 200
PEER_ELL = np.unique(np.geomspace(2, 6e4, 110).round())
TYPES = {XI_PLUS: "GG+", XI_MINUS: "GG-", GAMMA_T: "NG", W_THETA: "NN"}
COSMOLOGY = {"omega_m": 0.3, "omega_b": 0.048, "h0": 0.69, "n_s": 0.97}
random = np.random.default_rng(0)


def seconds(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def ours(sources, lenses, data, values):
    """A function that takes a new point, with every parameter moved, to ln L."""
    model = sl.ShearModel(
        sources,
        data.layout,
        lenses=lenses,
        ia="tatt",
        theta_edges=DES_EDGES,
        backend="camb_emulated",
    )
    fixed = ("z_piv", "neutrinos", "--w")
    priors = {
        name: x if name.endswith(fixed) else (x - (reach := 0.05 * abs(x) or 0.01), x, x + reach)
        for name, x in values.items()
    }
    options = {"do_pm_marg": True, "do_pm_sigcritinv": True, "check_inputs": False}
    with sl.quiet():
        analysis = sl.Analysis(model, data, priors, **options)
    return analysis, lambda: analysis.log_likelihood(random.uniform(*analysis.limits.T))


def peer(sources, lenses, layout):
    """pyccl with P(k) given, NLA, and its default flat-sky transform at the bins' centres."""
    universe = ccl.cosmology(sl.Cosmology(**COSMOLOGY, sigma_8=0.826))
    universe.compute_nonlin_power()
    exact = {"l_limber": 200, "non_limber_integration_method": "FKEM", "fkem_Nchi": 500}
    pairs, degrees = np.array(layout.pairs()), np.degrees(layout.x)

    def predict():
        flat = (lenses.z, np.ones(len(lenses.z)))
        galaxies = [
            pyccl.NumberCountsTracer(
                universe, has_rsd=True, dndz=(lenses.z, n), bias=flat, mag_bias=flat
            )
            for n in lenses.n
        ]
        aligned = (sources.z, np.ones(len(sources.z)))
        shear = [
            pyccl.WeakLensingTracer(universe, dndz=(sources.z, n), ia_bias=aligned)
            for n in sources.n
        ]
        sides = {"GG": (shear, shear, {}), "NG": (galaxies, shear, {})}
        sides["NN"] = galaxies, galaxies, exact
        spectra, theory = {}, np.empty(len(layout))
        for kind, name in TYPES.items():
            first, second, method = sides[name[:2]]
            for i, j in set(layout[layout.rows_of(kind)].pairs()):
                if (key := (name[:2], i, j)) not in spectra:
                    spectra[key] = pyccl.angular_cl(
                        universe, first[i - 1], second[j - 1], PEER_ELL, **method
                    )
                rows = layout.rows_of(kind) & np.all(pairs == (i, j), axis=1)
                theory[rows] = pyccl.correlation(
                    universe, ell=PEER_ELL, C_ell=spectra[key], theta=degrees[rows], type=name
                )
        return theory

    return predict


def compare(title, theirs, mine, rounds=ROUNDS):
    """Take turns, so that a busy machine slows both sides alike."""
    mine()
    times = [
        (seconds(theirs), np.median([seconds(mine) for _ in range(CALLS)])) for _ in range(rounds)
    ]
    slow, fast = np.median(times, axis=0)
    print(f"{title}: {1e3 * fast:.2f} ms, against pyccl's {slow:.2f} s: {slow / fast:.0f}×")


def main():
    data = sl.read_data(DATA / DES_Y1)
    sources, lenses = (sl.read_nz(DATA / DES_Y1, sample=name) for name in ("source", "lens"))
    expected, values = des_y3_reference(DATA, data.layout)
    analysis, call = ours(sources, lenses, data, values)
    difference = analysis.theory(analysis.start) - expected
    print(f"Δχ² from the standard library's vector: {chi2(data, difference):.3f}")
    title = f"DES Y3's model on DES Y1's 457 points, {len(analysis.start)} parameters to ln L"
    compare(title, peer(sources, lenses, data.layout), call)

    sources, lenses = sl.smail(bins=10), sl.smail(bins=np.linspace(0.2, 1.2, 11).tolist())
    pairs = dict.fromkeys([XI_PLUS, XI_MINUS], all_pairs(10))
    pairs |= {GAMMA_T: ordered_pairs(10, 10), W_THETA: [(i, i) for i in range(1, 11)]}
    layout = layout_of(pairs, np.sqrt(DES_EDGES[1:] * DES_EDGES[:-1]) * ARCMIN)
    data = sl.Measurement(layout, np.ones(len(layout)), np.eye(len(layout)))
    values = {name: x for name, x in values.items() if name.startswith(("cosmo", "intrinsic"))}
    for i in range(1, 11):
        values |= {f"b{i}": 1.5, f"alpha_{i}": 2.0, f"m{i}": 0.0}
        values |= {f"{sample}_photoz_errors--bias_{i}": 0.0 for sample in ("wl", "lens")}
    call = ours(sources, lenses, data, values)[1]
    title = f"10 lens and 10 source bins, {len(layout)} points"
    compare(title, peer(sources, lenses, layout), call, rounds=1)
    megabyte = 2**20 if sys.platform == "darwin" else 2**10
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / megabyte
    print(f"Peak memory, pyccl included: {peak:.0f} MB")

    for width in ("full", "quarter") if (DATA / "n5k").is_dir() else ():
        challenge = n5k.Challenge(DATA / "n5k", width)
        theirs, mine, spectra = challenge.pyccl(), challenge.ours(), []
        title = f"N5K at {width} width"
        compare(title, lambda f=theirs, kept=spectra: kept.append(f()), mine, rounds=1)
        scores = challenge.score(mine()), challenge.score(spectra[0])
        print("  Δχ² = {:.3f}, against {:.3f} for pyccl's FKEM".format(*scores))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
    if "--chain" in sys.argv:
        timing.chain("des_y1_3x2pt", "0.773 +0.026 -0.020", "300 s")
