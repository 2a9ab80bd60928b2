"""Reports from Python and from the command line."""

import json
import pickle
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cosmosis.campaign import parse_yaml_run_file
from scipy import stats
from scipy.optimize import brentq
from typer.testing import CliRunner

import shearlike as sl
from shearlike.cli.main import app
from shearlike.plugin.pipelines import OpenPipeline
from shearlike.results.provenance import Provenance
from support import simulated_fits
from support.pipelines import ROOT
from support.simulated_fits import COVARIANCE, LAYOUT, PRIORS, simulated

pytestmark = pytest.mark.usefixtures("_quiet")


@pytest.fixture
def _quiet():
    with sl.quiet():
        yield


def drawn(analysis, draws):
    """Exact draws of a posterior, as a chain from a sampler that gives no evidence."""
    names = analysis.columns[: len(analysis.start)]
    return sl.Chain(names, draws, analysis.log_posterior(draws), walkers=10), analysis


def line(values, sigma=1.0, slope=(-30, 30), **options):
    """A straight line through 25 points, with exact draws of its Gaussian posterior."""
    design = np.vander(np.linspace(-1, 1, 25), 2)[:, ::-1] * 0.2
    data = sl.Measurement(sl.Layout.unlabelled(25), values, np.eye(25) * sigma**2)
    priors = {"S_8": (-30, 30), "slope": slope}
    analysis = sl.Analysis(lambda S_8, slope: design @ [S_8, slope], data, priors, **options)
    kept, values = design[: len(analysis.data.values)], analysis.data.values
    spread = np.linalg.inv(kept.T @ kept) * sigma**2
    best = np.linalg.lstsq(kept, values)[0]
    return drawn(analysis, np.random.default_rng(0).multivariate_normal(best, spread, 4000))


def test_the_joint_interval_of_a_skewed_posterior_among_many_parameters():
    """With independent parameters, it is the narrowest interval of each one's own posterior."""
    count, random = 12, np.random.default_rng(0)
    names = ["skewed", *(f"x{n}" for n in range(count - 3)), "free", "walled"]
    data = sl.Measurement(sl.Layout.unlabelled(count), np.zeros(count), np.eye(count))

    def model(skewed, free, walled, **others):
        return np.array([2 * np.log(skewed), *others.values(), 0.1 * free, walled])

    priors = dict.fromkeys(names, (-8, 8)) | {"skewed": (0.05, 1, 15), "free": (-1, 1)}
    analysis = sl.Analysis(model, data, priors | {"walled": (0, 8)}, check_inputs=False)
    skewed, draws = stats.lognorm(0.5, scale=np.exp(0.25)), random.standard_normal((8000, count))
    draws[:, 0], draws[:, -2] = skewed.rvs(8000, random), random.uniform(-1, 1, 8000)
    draws[:, -1] = np.abs(draws[:, -1])
    found = sl.Report(drawn(analysis, draws), simulations=100).chains[0].constraints
    end = brentq(lambda x: skewed.cdf(x) - skewed.cdf(1 / x) - 0.6827, 1, 5)
    assert found["skewed"].maximum == pytest.approx(1, abs=0.01)
    assert found["skewed"].joint_interval == pytest.approx((1 / end, end), abs=0.03)
    assert found["skewed"].interval == pytest.approx(skewed.interval(0.6827), abs=0.04)
    assert found["x3"].joint_interval == pytest.approx((-1, 1), abs=0.04)
    assert found["walled"].joint_interval == pytest.approx((0, 1), abs=0.04)
    assert [found[name].set_by for name in ("x3", "free", "walled")] == ["data", "prior", "edge"]


def test_evidence_is_compared_only_under_the_same_likelihood():
    values = np.random.default_rng(0).standard_normal(25)
    chains = {
        "first": line(values),
        "narrow prior": line(values, slope=(-10, 10)),
        "other covariance": line(values, sigma=1.1),
        "other cuts": line(values, angle_range_vector=(1, 22)),
    }
    report = sl.Report(chains, simulations=100)
    first, (_, analysis) = report.chains[0], chains["first"]
    volume = 2 * np.pi / np.sqrt(np.linalg.det(analysis.fisher())) / 60**2
    assert first.log_evidence == pytest.approx(np.log(volume) - first.chi2 / 2, abs=0.05)
    axes = [chains["first"][0].mean(name) + np.linspace(-8, 8, 60) for name in ("S_8", "slope")]
    grid = np.reshape(np.meshgrid(*axes), (2, -1)).T
    heights = analysis.log_posterior(grid)
    chain = sl.Chain(analysis.parameters, grid, heights, weights=np.exp(heights), method="grid")
    (on_grid,) = sl.Report((chain, analysis), simulations=100).chains
    assert on_grid.log_evidence == pytest.approx(first.log_evidence, abs=0.05)
    narrow, covariance, cuts = report.comparisons
    assert narrow.log_bayes_factor == pytest.approx(np.log(3), abs=0.05)
    assert (covariance.log_bayes_factor, cuts.log_bayes_factor) == (None, None)
    assert "covariance" in covariance.no_bayes_factor
    assert "cuts" in cuts.no_bayes_factor
    assert not any(x.independent or x.tension or x.shared_tension for x in report.comparisons)
    assert cuts.shift == chains["other cuts"][0].mean("S_8") - chains["first"][0].mean("S_8")


def test_tension_needs_independent_noise():
    first, second = np.random.default_rng(3).standard_normal((2, 25))
    chains = [line(first), line(second + 1), line(first + 0.2)]
    report = sl.Report(chains, simulations=100, quoted="Other: S8 = 3 +1 -2")
    apart, shifted = report.comparisons[:2]
    assert apart.tension == pytest.approx(abs(apart.shift) / np.sqrt(2), abs=0.1)
    assert apart.shared_parameters == ["S_8", "slope"]
    assert shifted.shift == pytest.approx(1)
    assert shifted.tension is None
    assert "noise in common" in shifted.reason
    quoted = next(x for x in report.comparisons if x.second == "Other")
    assert quoted.gaussian_tension == pytest.approx(quoted.shift / np.sqrt(5), abs=0.03)
    assert sl.Report(chains[:2], simulations=100, independent=False).comparisons[0].tension is None


def test_releases_of_one_survey_are_not_independent(surveys):
    def provenance(name):
        return Provenance.of(
            {"like": {"file": "shearlike_like.py", "data_file": str(surveys / name)}}, None, None
        )

    kids = provenance("kids1000/xipm.fits")
    assert "same n(z)" in kids.shared_data(provenance("kids1000/cosebis.fits"))[0]
    assert "KiDS" in kids.shared_data(provenance("kids_legacy/KiDS_Legacy_cosebis.fits"))[0]
    assert kids.shared_data(provenance("decade/ngc.fits")) is None


def test_names_stay_text_and_blinded_data_are_flagged(tmp_path):
    data = replace(simulated(np.random.default_rng(0)).data, blinded=True).cut(xim=(10, None))
    kept = data.file_rows
    analysis = sl.Analysis(lambda **x: simulated_fits.theory(**x)[kept], data, PRIORS)
    chain, name = analysis.sample(effective_samples=400, seed=0), r"<script>$\input{x} 5% & _"
    assert pickle.loads(pickle.dumps(chain)).analysis is None
    report = sl.Report({name: chain}, simulations=100)
    page = report.save(tmp_path).read_text()
    assert "<script>" not in page
    assert "Blinded" in page
    assert "blinded" in str(report)
    assert sl.Report(chain, fit=False).chains[0].blinded
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    table = (tmp_path / "table.tex").read_text()
    assert (
        r"\textless{}script\textgreater{}\$\textbackslash{}input\{x\} 5\% \& \_ (blinded" in table
    )
    (summary,) = json.loads((tmp_path / "summary.json").read_text())["chains"]
    assert (summary["name"], summary["blinded"], summary["points"]) == (name, True, kept.sum())
    assert summary["log_evidence"] == pytest.approx(chain.log_z, abs=1e-3)
    with pytest.raises(sl.InputError, match="exists"):
        report.save(tmp_path)


def test_an_optimiser_gives_a_goodness_of_fit_and_no_constraints(tmp_path):
    chain, analysis = line(np.random.default_rng(0).standard_normal(25))
    peak = analysis.best_fit()[None]
    best = sl.Chain(analysis.parameters, peak, analysis.log_posterior(peak), method="maxlike")
    report = sl.Report([(best, analysis), (chain, analysis)], quoted="S_8 = 1 +- 1")
    alone, sampled = report.chains
    assert (alone.constraints, report.failures) == ({}, [])
    assert alone.p_value == pytest.approx(stats.chi2.sf(sampled.chi2, 23), abs=0.03)
    assert "no error bars" in report.save(tmp_path).read_text()


def test_a_chain_of_another_posterior_is_refused():
    chain, _ = line(np.zeros(25))
    data = sl.Measurement(LAYOUT, simulated_fits.theory(1, -0.7, 0, 0), COVARIANCE)
    with pytest.raises(sl.InputError, match="no longer gives the posterior"):
        sl.Report((chain, line(np.ones(25))[1]))
    with pytest.raises(sl.InputError, match="varies amplitude"):
        sl.Report((chain, sl.Analysis(simulated_fits.theory, data, PRIORS)))


def test_kids_1000_fits_as_the_survey_found(surveys, tmp_path):
    chain, b_modes = tmp_path / "kids.txt", surveys / "kids1000/cosebis_bmodes.fits"
    changes = [f"output.filename={chain}", "hmc.effective_samples=1000", "hmc.seed=1"]
    command = [Path(sys.executable).with_name("cosmosis"), "pipelines/kids1000.ini", "-p", *changes]
    subprocess.run(command, check=True, capture_output=True)
    arguments = ["report", chain, "--out", tmp_path, "--b-modes", b_modes]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    (summary,) = json.loads((tmp_path / "summary.json").read_text())["chains"]
    assert (summary["chi2"], summary["points"]) == (pytest.approx(260, abs=1.5), 225)
    assert 3 < summary["effective_parameters"] < 7
    assert 0.02 < summary["p_value"] < 0.05
    assert summary["constraints"]["h0"]["set_by"] == "prior"
    data = sl.read_data(b_modes)
    chi2 = data.values @ np.linalg.solve(data.covariance, data.values)
    assert summary["tests"][-1]["p_value"] == pytest.approx(stats.chi2.sf(chi2, 300), abs=0.01)
    papers = " ".join(citation["paper"] for citation in summary["citations"])
    assert all(author in papers for author in ("Asgari", "Mead et al. 2016", "Bridle", "Zuntz"))


def test_other_peoples_modules_run_only_on_request(tmp_path):
    chain = tmp_path / "chain.txt"
    changes = [f"output.filename={chain}", "runtime.sampler=hmc", "hmc.effective_samples=400"]
    command = [
        Path(sys.executable).with_name("cosmosis"),
        "pipelines/supernovae.ini",
        "-p",
        *changes,
    ]
    subprocess.run(command, check=True, capture_output=True)
    (without,) = sl.Report(chain).chains
    assert without.chi2 is None
    assert "--run-modules" in without.notes[0]
    assert all(found.set_by for found in without.constraints.values())
    (run,) = sl.Report(chain, run_modules=True, simulations=200).chains
    assert 1 < run.effective_parameters < len(run.constraints) + 0.3


def test_every_run_of_the_campaign_differs_from_the_others(surveys):
    runs, _ = parse_yaml_run_file(ROOT / "pipelines/kids_legacy_campaign.yml")
    loop = (ROOT / "docs/report.md").read_text().partition("for run in $(")[2].partition("); do")[0]
    listed = subprocess.check_output(f"{Path(sys.executable).parent}/{loop}", shell=True, text=True)
    assert listed.split() == list(runs) == sorted(runs)
    heights = set()
    for run in runs.values():
        files = {name: run[name] for name in ("values", "priors")}
        analysis = OpenPipeline(None, run["params"], **files).analysis()
        point = analysis.prior_transform(np.full(len(analysis.start), 0.55))
        heights.add(round(analysis.log_likelihood(point), 3))
    assert len(heights) == len(runs)
    assert np.isfinite(list(heights)).all()
