"""How long a report and the KiDS-Legacy campaign take, and whether p-values can be trusted.

With --calibration, it measures the p-values and tensions in place of the times.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml
from scipy import stats
from timing import run

import shearlike as sl
from shearlike.jobs.batches import each_on_a_core
from shearlike.results.tension import parameter_shift, shared_parameters
from support.simulated_fits import quick_fit

CAMPAIGN = "pipelines/kids_legacy_campaign.yml"
DATA_SETS, MOCKS = 300, 400


def one_report(folder):
    for name in ("kids1000", "des_y1_3x2pt"):
        chain = Path(folder, f"{name}.txt")
        changes = f"output.filename={chain}", "hmc.effective_samples=3000"
        run("cosmosis", f"pipelines/{name}.ini", "-p", *changes)
        seconds, _ = run("shearlike", "report", chain, "--out", Path(folder, name))
        (found,) = json.loads(Path(folder, name, "summary.json").read_text())["chains"]
        print(
            f"{name:<14}report in {seconds:.0f} s (target: 60). chi2 = {found['chi2']:.1f}, "
            f"{found['effective_parameters']:.1f} effective parameters, p = {found['p_value']:.3f}"
        )


def campaign():
    began = time.perf_counter()
    names = [entry["name"] for entry in yaml.safe_load(Path(CAMPAIGN).read_text())["runs"]]
    for name in names:
        print(f"  {name:<24}{run('cosmosis-campaign', CAMPAIGN, '--run', name)[0]:.0f} s")
    folder = Path("output/kids_legacy_campaign")
    chains = sorted(folder.glob("*.txt"))
    seconds, _ = run("shearlike", "report", *chains, "--out", folder, "--overwrite")
    print(
        f"KiDS-Legacy campaign: {len(names)} runs and their report in "
        f"{time.perf_counter() - began:.0f} s (target: 600), of which {seconds:.0f} s is the report"
    )


def uniformity():
    """Each of 300 light cones is analysed as data, with 400 of the others as its mocks."""
    ensemble = sl.read_mocks("data/lin2019/ensemble.npz")
    kept = np.isin(ensemble.layout.bin1, (4, 7, 10)) & np.isin(ensemble.layout.bin2, (4, 7, 10))
    layout, vectors = ensemble.layout[kept], ensemble.mocks[:, kept].astype(float)
    model = sl.ShearModel(sl.smail(), layout, ia="nla", backend="eisenstein_hu", bin_average=True)
    truth = {"omega_m": 0.3, "S_8": 0.8, "A": 0.0, "h0": 0.7, "omega_b": 0.05, "n_s": 0.96}
    priors = truth | {"omega_m": (0.15, 0.6), "S_8": (0.4, 1.2), "A": (-5, 5)}
    priors |= {f"m{n}": sl.Normal(0, 0.03) for n in (4, 7, 10)}
    noise, covariance = vectors - vectors.mean(axis=0), np.cov(vectors.T)

    def p_value(number, with_mocks):
        random = np.random.default_rng(number)
        signal = model(**truth, **{f"m{n}": random.normal(0, 0.03) for n in (4, 7, 10)})
        options = {}
        if with_mocks:
            data = sl.Measurement(layout, signal + noise[number])
            others = random.permutation(np.delete(noise, number, axis=0))[:MOCKS]
            mocks = sl.Ensemble(signal + others, layout)
            options = {"mocks": mocks, "compression": "pca", "components": 30}
        else:
            data = sl.Measurement(
                layout, random.multivariate_normal(signal, covariance), covariance
            )
        analysis = sl.Analysis(model, data, priors, **options)
        found = quick_fit(analysis, random, 600)
        naive = stats.chi2.sf(found.chi2, found.points - len(analysis.start))
        return naive, found.p_value, *(test.p_value for test in found.parts)

    for with_mocks, title in enumerate(["an exact covariance", "PCA of lognormal mocks"]):
        table = np.array(each_on_a_core(lambda n, m=with_mocks: p_value(n, m), DATA_SETS)).T
        naive, total, *parts = (stats.kstest(row, "uniform").pvalue for row in table)
        print(f"{DATA_SETS} data sets with {title} (KS is the test of uniformity):")
        for name, row, test in (("ours", table[1], total), ("chi2 distribution", table[0], naive)):
            shares = f"p < 0.05 in {np.mean(row < 0.05):.1%}, p < 0.5 in {np.mean(row < 0.5):.1%}"
            print(f"  {name:<20}{shares}, KS {test:.2g}")
        print(f"  the worst of {len(parts)} parts has KS {min(parts):.2g}")


def exact_refits(count=200):
    """The quadratic's effective parameters for KiDS-1000, against fits of the model itself."""
    analysis = sl.Analysis.from_ini("pipelines/kids1000.ini")
    chain, like = analysis.sample(effective_samples=2000, seed=0), analysis.likelihoods["shear"]
    (found,) = sl.Report(chain).chains
    root, priors = np.linalg.cholesky(like.covariance.matrix), analysis.row.varied

    def drop(number):
        random = np.random.default_rng(number)
        truth = random.choice(chain.samples)[: chain.varied]
        for n, parameter in enumerate(priors):
            if isinstance(parameter.prior, sl.Normal):
                truth[n] = parameter.quantiles([random.random()])[0]
        white = random.standard_normal(len(root))
        like.likelihood.data = analysis.theory(truth) + root @ white
        return white @ white + 2 * analysis.log_likelihood(analysis.best_fit(truth))

    drops = each_on_a_core(drop, count)
    print(
        f"KiDS-1000 has {found.effective_parameters:.2f} effective parameters; {count} fits of the "
        f"model itself give {np.mean(drops):.2f} ± {stats.sem(drops):.2f}"
    )


def tensions():
    errors = []
    for seed, (size, sigmas) in enumerate(
        (k, s) for k in (1, 2, 4, 8) for s in np.arange(1, 9) / 2
    ):
        random = np.random.default_rng(seed)
        roots = np.eye(size) + 0.6 * random.standard_normal((2, size, size))
        direction = random.standard_normal(size)
        direction *= np.sqrt(stats.chi2.isf(2 * stats.norm.sf(sigmas), size) / np.sum(direction**2))
        draws = random.standard_normal((2, 10_000, size)) @ roots
        draws[1] += np.linalg.cholesky(sum(root.T @ root for root in roots)) @ direction
        chains = [sl.Chain([f"x{n}" for n in range(size)], x, walkers=10) for x in draws]
        errors.append(parameter_shift(*chains, shared_parameters(*chains)) - sigmas)
    print(f"Tension of Gaussians, 0.5 to 4 sigma: at most {np.abs(errors).max():.3f} off (0.1)")


if __name__ == "__main__":
    with sl.quiet(), tempfile.TemporaryDirectory() as temporary:
        if "--calibration" in sys.argv:
            tensions()
            uniformity()
            exact_refits()
        else:
            one_report(temporary)
            campaign()
