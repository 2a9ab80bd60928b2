"""A correlated Gaussian prior, against the closed forms of a linear Gaussian model."""

import pickle

import numpy as np
import pytest
from cosmosis import Inifile, LikelihoodPipeline, run_cosmosis
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, qmc

import shearlike as sl
from shearlike.options import Options
from shearlike.stages.prior import PriorStage
from shearlike.stages.prior_ranges import prior_ranges
from shearlike.stages.row import Context, StageRow
from support.pipelines import foreign

MEAN = np.array([5.7, 0.004])
COVARIANCE = np.array([[0.09, -0.00027], [-0.00027, 1e-6]])  # a correlation of −0.9
DESIGN = np.array([[1.0, 0.0], [1.0, 500.0], [0.0, 800.0]])
OBSERVED, NOISE = np.array([6.0, 7.5, 2.6]), 0.25 * np.eye(3)

POSTERIOR = np.linalg.inv(np.linalg.inv(COVARIANCE) + DESIGN.T @ np.linalg.solve(NOISE, DESIGN))
CENTRE = MEAN + POSTERIOR @ DESIGN.T @ np.linalg.solve(NOISE, OBSERVED - DESIGN @ MEAN)
# Our ln L leaves out the Gaussian's normalisation.
LOG_EVIDENCE = multivariate_normal(DESIGN @ MEAN, NOISE + DESIGN @ COVARIANCE @ DESIGN.T).logpdf(
    OBSERVED
) - multivariate_normal(np.zeros(3), NOISE).logpdf(np.zeros(3))
CUBE = qmc.Sobol(2, seed=0).random(2048)


def line(offset, slope):
    return DESIGN @ [offset, slope]


def analysis_with(priors):
    layout = sl.Layout.shear(1, plus=sl.Angles.log_spaced(1, 10, 2), minus=sl.Angles.bins([1, 2]))
    return sl.Analysis(line, sl.Measurement(layout, OBSERVED, NOISE), priors)


def test_python_gives_the_exact_posterior_and_evidence():
    analysis = analysis_with({("offset", "slope"): sl.MultivariateNormal(MEAN, COVARIANCE)})
    analysis = pickle.loads(pickle.dumps(analysis))
    analysis.workers = 1
    heights = analysis.log_likelihood(analysis.prior_transform(CUBE))
    assert logsumexp(heights) - np.log(len(CUBE)) == pytest.approx(LOG_EVIDENCE, abs=0.005)
    chain = analysis.sample(effective_samples=2000, seed=1)
    samples, sigma = np.array([chain["offset"], chain["slope"]]), np.sqrt(np.diag(POSTERIOR))
    assert np.abs((samples.mean(axis=1) - CENTRE) / sigma).max() < 0.1
    assert np.abs((np.cov(samples) - POSTERIOR) / np.outer(sigma, sigma)).max() < 0.12


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"offset": sl.MultivariateNormal(MEAN, COVARIANCE)}, "tuple of names"),
        ({("offset", "slope"): sl.Normal(0, 1)}, "tuple of names"),
        ({("offset",): sl.MultivariateNormal(MEAN, COVARIANCE)}, "2 dimensions"),
        ({("offset", "slope"): sl.MultivariateNormal(MEAN, COVARIANCE), "slope": 1}, "twice"),
    ],
)
def test_groups_that_make_no_sense_are_refused(priors, message):
    with pytest.raises(sl.InputError, match=message):
        analysis_with(priors)


@pytest.mark.parametrize(
    ("covariance", "message"),
    [
        (np.linalg.cholesky(COVARIANCE), "not symmetric"),
        ([[1, 2], [2, 1]], "not positive definite"),
        (np.eye(3), "shape"),
        ([[1, 0], [0, np.nan]], "finite"),
    ],
)
def test_what_is_no_covariance_is_refused(covariance, message):
    with pytest.raises(sl.InputError, match=message):
        sl.MultivariateNormal(MEAN, covariance)


@pytest.fixture
def settings(tmp_path):
    """Another code's likelihood of two parameters in different sections, under our prior."""
    np.savetxt(tmp_path / "covariance.txt", COVARIANCE)
    np.savetxt(tmp_path / "mean.txt", MEAN)
    (tmp_path / "values.ini").write_text("[line]\nspare = 1.0\n")
    body = (
        f"theory = np.dot({DESIGN.tolist()}, [block['line', 'offset'], block['tilt', 'slope']])\n"
        f"block['likelihoods', 'line_like'] = -2 * np.sum((theory - {OBSERVED.tolist()}) ** 2)"
    )
    return {
        "pipeline": {"modules": "group fit", "values": str(tmp_path / "values.ini")},
        "group": {
            "file": "modules/shearlike_prior.py",
            "section": "line",
            "parameters": "Offset tilt--slope",
            "mean_file": str(tmp_path / "mean.txt"),
            "covariance_file": str(tmp_path / "covariance.txt"),
        },
        "fit": {"file": str(foreign(tmp_path, "line", body)["file"])},
    }


def test_cosmosis_nested_samplers_get_the_exact_evidence(settings):
    pipeline = LikelihoodPipeline(Inifile(settings))
    results = [pipeline.run_results(pipeline.denormalize_vector_from_prior(x)) for x in CUBE]
    evidence = logsumexp([result.like for result in results]) - np.log(len(CUBE))
    assert evidence == pytest.approx(LOG_EVIDENCE, abs=0.005)


def test_a_chain_has_the_parameters_in_their_own_units(settings, tmp_path):
    path = tmp_path / "grid.txt"
    run = {"runtime": {"sampler": "grid"}, "grid": {"nsample_dimension": "21"}}
    run_cosmosis(Inifile(settings | run | {"output": {"filename": str(path), "format": "text"}}))
    names = path.read_text().splitlines()[0].lstrip("#").lower().split()
    table = dict(zip(names, np.loadtxt(path).T, strict=True))
    samples, weights = [table["line--offset"], table["tilt--slope"]], np.exp(table["post"])
    assert np.average(samples, axis=1, weights=weights) == pytest.approx(CENTRE, rel=1e-4)
    assert np.cov(samples, aweights=weights, ddof=0) == pytest.approx(POSTERIOR, rel=2e-3)


@pytest.mark.parametrize(
    ("section", "changes", "message"),
    [
        ("group", {"parameters": "spare tilt--slope"}, "also in the values file"),
        ("group", {"mean": "1 2"}, "either mean or mean_file"),
        ("group", {"section": ""}, "no section"),
        ("pipeline", {"modules": "idle group fit"}, "Put group first"),
    ],
)
def test_ini_files_that_would_lose_the_prior_are_refused(
    settings, tmp_path, section, changes, message
):
    settings["idle"] = {"file": str(foreign(tmp_path, "idle")["file"])}
    settings[section] |= changes
    with pytest.raises(sl.InputError, match=message):
        LikelihoodPipeline(Inifile(settings))


def test_a_misspelt_member_is_refused(tmp_path):
    np.savetxt(tmp_path / "covariance.txt", 1e-4 * np.eye(2))
    group = {
        "file": "modules/shearlike_prior.py",
        "parameters": "cosmological_parameters--mnuu wl_photoz_errors--bias_0",
        "mean": [0.1, 0.0],
        "covariance_file": tmp_path / "covariance.txt",
    }
    modules = {"modules": "group nz power limber xi like"}
    with pytest.raises(sl.InputError, match="mnuu"):
        sl.Analysis.from_ini("pipelines/lin2019.ini", {"pipeline": modules, "group": group})


def test_a_second_prior_on_a_member_is_refused(settings, tmp_path):
    (path := tmp_path / "priors.ini").write_text("[tilt]\nslope = gaussian 0.0 1.0\n")
    settings["pipeline"]["priors"] = str(path)
    with pytest.raises(sl.InputError, match="Remove that line"):
        LikelihoodPipeline(Inifile(settings))


def test_an_emulator_is_told_the_range_of_each_member():
    prior = sl.MultivariateNormal(MEAN, COVARIANCE)
    group = PriorStage(Options(), "group", ([("line", "offset"), ("line", "slope")], prior))
    row = StageRow([group], group.sampled_parameters)
    ranges = prior_ranges(row.prepare(), Context(row, 1), lambda state: state.numbers)
    for name, mean, sigma in zip(
        ["offset", "slope"], MEAN, np.diag(COVARIANCE) ** 0.5, strict=True
    ):
        assert (ranges[name] - mean) / sigma == pytest.approx([-5, 5], abs=0.3)
