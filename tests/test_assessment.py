import html
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.spatial.distance import cdist, pdist
from typer.testing import CliRunner

from shearlike.analysis.analysis import Analysis
from shearlike.analysis.like import LikeStage
from shearlike.analysis.options import LikeOptions
from shearlike.analysis.rescale import RescaleOptions, RescaleStage
from shearlike.assessment.assess import assess as assess_arrays
from shearlike.assessment.bias import Bias, best_fits
from shearlike.assessment.calibration import quadratics
from shearlike.assessment.credibility import posterior_precision
from shearlike.assessment.folds import MockSet, Setting
from shearlike.assessment.model import LocalModel, expand
from shearlike.assessment.moments import moments
from shearlike.assessment.offset import SUSPECT, offset_from_theory
from shearlike.assessment.pipeline_model import pipeline_model
from shearlike.assessment.transcovariance import trans_covariance
from shearlike.assessment.two_sample import distances, ks_p_values
from shearlike.cli.main import app
from shearlike.formats.mocks import read_mocks
from shearlike.likelihood.compression import Moped
from shearlike.numerics.polynomial import Monomials
from shearlike.reports.assessment_figures import bias_figure
from shearlike.stages.row import StageRow
from shearlike.theory import lin2019
from shearlike.theory.model import ShearModel
from shearlike.theory.redshift import smail
from shearlike.vectors.layout import GAMMA_T, Layout
from shearlike.vectors.measurement import Measurement
from shearlike.vectors.spectra import ARCMIN, ordered_pairs
from support import files, pipelines, verdicts
from support.lenses import BIAS, COSMOLOGY, LENSES, SOURCES, layout_of


def two_samples(seed, columns=4):
    random = np.random.default_rng(seed)
    return random.normal(size=(93, columns)), random.gamma(2, size=(120, columns)) - 2


def test_energy_distance_matches_dcor():
    import dcor

    for seed in range(5):
        first, second = two_samples(seed)
        assert distances(first, second)[0] == pytest.approx(dcor.energy_distance(first, second))


@given(st.integers(0, 10**6))
def test_mmd_is_equation_21(seed):
    x, y = two_samples(seed)
    width2 = np.median(pdist(np.vstack([x, y]), "sqeuclidean"))
    xx, xy, yy = (
        np.exp(-cdist(*p, "sqeuclidean") / (2 * width2)).mean() for p in ((x, x), (x, y), (y, y))
    )
    assert distances(x, y)[1] == pytest.approx(xx - 2 * xy + yy)


def test_ks_matches_scipy():
    first, second = two_samples(0, 30)
    np.testing.assert_allclose(
        ks_p_values(first, second), stats.ks_2samp(first, second).pvalue, atol=0.02
    )


def test_moments_and_their_errors():
    samples = np.random.default_rng(0).gamma(20, size=(4000, 600))
    found = moments(samples)
    np.testing.assert_allclose(found.skewness, stats.skew(samples))
    np.testing.assert_allclose(found.kurtosis, stats.kurtosis(samples), atol=1e-12)
    for values, errors in (found[:2], found[2:]):
        assert np.sqrt(np.mean(errors**2)) == pytest.approx(values.std(), rel=0.1)


def test_trans_covariance_finds_a_dependence_that_the_marginals_hide():
    random = np.random.default_rng(0)
    mocks = random.normal(size=(3000, 6))
    mocks[:, 4] = mocks[:, 1] * random.choice([-1, 1], 3000)
    matrix = trans_covariance(mocks, random).matrix
    assert matrix[1, 4] > 30 * np.sort(matrix[np.triu_indices(6, 1)])[-2]


def test_gaussian_ensembles_are_seldom_called_non_gaussian():
    assert verdicts.false_alarms(files.survey().covariance, 200, seeds=150) <= 0.05


def test_t_squared_follows_hotellings_law():
    mocks = files.mocks(400)
    found = quadratics(MockSet(Layout.unlabelled(60), mocks), files.survey().covariance)
    assert found.expected_means["H²"] == pytest.approx(60)
    for name, mean in found.means.items():
        assert mean == pytest.approx(found.expected_means[name], rel=0.03)


def test_best_fits_match_a_general_optimiser():
    random, monomials = np.random.default_rng(0), Monomials(2, 2)
    terms = random.normal(size=(6, 5)) * np.array([0, 8, 3, 1, 1, 1])[:, None]
    vectors = random.normal(size=(10, 5))
    for found, vector in zip(best_fits(terms, 2, vectors), vectors, strict=True):
        fit = optimize.least_squares(
            lambda x, v=vector: np.append(v - monomials(x) @ terms, x), [0, 0]
        )
        np.testing.assert_allclose(found, fit.x, atol=2e-3)


def line_fit(random, count, points):
    """Correlated mocks around a theory with a signal-to-noise of 20, and a model a + b x of it."""
    x = np.linspace(-1, 1, points)
    covariance = 0.7 ** np.abs(np.subtract.outer(*[np.arange(points)] * 2))
    theory = np.full(points, 20 / np.sqrt(np.linalg.inv(covariance).sum()))
    mocks = theory + random.standard_normal((count, points)) @ np.linalg.cholesky(covariance).T
    terms = np.vstack([theory, theory, x, np.zeros((3, points))])
    return mocks, LocalModel(["a", "b"], np.array([1.0, 0]), np.full(2, 10.0), terms)


def offset_of(mocks, model):
    whole = MockSet(Layout.unlabelled(mocks.shape[1]), mocks, model.jacobian)
    return offset_from_theory(whole, model, Setting(Moped()))


@pytest.mark.parametrize(("count", "points"), [(60, 150), (200, 20)])
def test_unbiased_mocks_are_not_condemned_by_chance(count, points):
    random = np.random.default_rng(0)
    offsets = [offset_of(*line_fit(random, count, points)) for _ in range(100)]
    assert not any(offset.matters for offset in offsets)
    assert np.mean([offset.p_value < 0.1 for offset in offsets]) < 0.18
    assert np.std([o.amplitude / o.amplitude_error for o in offsets]) == pytest.approx(1, abs=0.2)


def test_the_offset_is_measured_in_standard_errors_and_in_the_parameters():
    mocks, model = line_fit(np.random.default_rng(1), 4000, 20)
    theory = model.coefficients[0]
    offset = offset_of(mocks + 0.3 * theory, model)
    assert offset.matters
    assert offset.amplitude == pytest.approx(0.3, abs=0.003)
    assert offset.amplitude_error == pytest.approx(1 / 20 / np.sqrt(4000), rel=0.04)
    assert offset.rms == pytest.approx(0.3 * theory[0] * np.sqrt(4000), rel=0.04)
    assert offset.shifts == pytest.approx({"a": 0.3 * 20, "b": 0}, abs=0.25)
    assert offset.joint_shift == pytest.approx(0.3 * 20, abs=0.25)
    assert not offset_of(mocks + 0.3 * theory, model._replace(fiducial=1.3 * theory)).significant
    slight = offset_of(mocks + 0.007 * theory, model)
    assert (slight.significant, slight.matters) == (True, False)
    assert offset_of(mocks + 0.5 * (-1) ** np.arange(20), model).matters  # though no fit moves


def test_the_shipped_ensemble_agrees_with_the_theory_until_signal_is_added():
    layout, limits = lin2019.layout(), np.array([[0.05, 0.6], [0.5, 1.1]])
    shear, truth = (
        ShearModel(smail(), layout, sky="flat", backend="eisenstein_hu"),
        np.array([0.2905, 0.826]),
    )
    mocks = read_mocks("data/lin2019/ensemble.npz").on(layout).mocks

    def predict(points):
        return np.array([shear(lin2019.cosmology(*point)) for point in points])

    terms = expand(predict, truth, limits, mocks)
    model = LocalModel(["omega_m", "sigma_8"], truth, np.ptp(limits, axis=1) / 12**0.5, terms)
    shipped, biased = (offset_of(mocks + share * terms[0], model) for share in (0, 0.3))
    assert (shipped.matters, biased.matters) == (False, True)
    assert biased.amplitude == pytest.approx(0.3, abs=0.01)
    # The tutorial quotes this verdict, so neither number may be near the limit that decides it.
    assert shipped.verdict() == "harmless"
    assert shipped.p_value < SUSPECT / 3
    assert shipped.joint_shift < 0.2 < 5 < biased.joint_shift


def assess(mocks, out, *options):
    return CliRunner().invoke(app, ["assess", str(mocks), "--out", str(out), *map(str, options)])


def test_without_a_pipeline_and_with_a_hostile_name(tmp_path):
    mocks = files.saved(tmp_path, files.mocks(70, bins=2), "<img src=x> 5%.npy")
    assert assess(mocks, tmp_path / "out").exit_code == 0
    page = (tmp_path / "out/report.html").read_text()
    assert "<img src=x>" not in page
    assert "&lt;img src=x&gt; 5%%.npy" in page
    assert "information lost is unknown" in page
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]*)', page))
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["verdict"], summary["recommended"]["compression"]) == ("Gaussian", "pca")
    assert "--overwrite" in str(assess(mocks, tmp_path / "out").exception)


@pytest.mark.parametrize(
    "columns", [[0], [0, 1, 2, 3, 1], [*range(90)]], ids=["one", "repeated", "wide"]
)
def test_awkward_ensembles_get_a_likelihood_that_can_be_set_up(columns):
    covered = []
    for seed in range(6):  # 64 trials alone scatter by 6 points
        mocks = files.mocks(64, bins=4, seed=seed)[:, columns]
        slopes = mocks.mean(axis=0) * np.array([[0], [1], [0]])
        model = LocalModel(["a"], np.zeros(1), np.ones(1), slopes)
        found = assess_arrays(Layout.unlabelled(len(columns)), mocks, model)
        covered.append(found.coverages[found.recommended_label].inner)
    assert np.mean(covered) == pytest.approx(0.68, abs=0.08)


def test_too_few_mocks_are_refused_and_nothing_is_written(tmp_path):
    result = assess(files.saved(tmp_path, files.mocks(30)), tmp_path / "out")
    assert re.search(r"mocks\.npy: it has 30 mocks", str(result.exception))
    assert not (tmp_path / "out").exists()


def test_the_recommended_lines_run_in_the_pipeline_that_they_came_from(tmp_path):
    path, mocks = files.written(tmp_path), files.saved(tmp_path, files.mocks(150))
    ini = pipelines.settings(nz={"nbin": 3}, xi={"data_file": path}, like={"data_file": path})
    with (tmp_path / "pipeline.ini").open("w") as stream:
        ini.write(stream)
    assert assess(mocks, tmp_path, "--pipeline", tmp_path / "pipeline.ini").exit_code == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["recommended"]["compression"] == "moped"
    assert summary["coverages"]["all points, gaussian, hartlap"]["inner"] < 0.6
    assert summary["coverages"][summary["recommended_label"]]["inner"] == pytest.approx(
        0.68, abs=0.07
    )
    assert not summary["offset"]["significant"]
    assert [abs(bias["shift"]) < 0.1 for bias in summary["biases"]] == [True] * 4
    options = dict(line.split(" = ") for line in summary["ini"].splitlines()[1:])
    assert files.result(path, "n", like=options) == 2


def test_mocks_with_30_per_cent_too_much_signal_get_no_clean_verdict(tmp_path):
    path, ini = files.written(tmp_path), tmp_path / "pipeline.ini"
    settings = pipelines.settings(nz={"nbin": 3}, xi={"data_file": path}, like={"data_file": path})
    with ini.open("w") as stream:
        settings.write(stream)
    mocks = files.saved(tmp_path, files.mocks(70) + 0.3 * files.survey().values)
    printed = assess(mocks, tmp_path, "--pipeline", ini).output
    offset = json.loads((tmp_path / "summary.json").read_text())["offset"]
    assert offset["matters"]
    listed = json.loads((tmp_path / "summary.json").read_text())["flags"]
    assert [flag["warning"] for flag in listed if flag["section"] == "offset"] == [True]
    page = html.unescape((tmp_path / "report.html").read_text())
    assert all(flag["finding"] in page for flag in listed)
    assert offset["amplitude"] == pytest.approx(0.3, abs=3 * offset["amplitude_error"])
    for text in (printed, (tmp_path / "report.html").read_text()):
        assert "mean disagrees with the theory" in text
        assert f"off by {offset['amplitude']:+.1%}" in text
        assert "can be trusted" not in text


def local_model(folder, mocks, *, rescale=False, **options):
    """What `assess` takes from a small pipeline, with these options for its likelihood."""
    data = files.survey(noisy=False)
    model = ShearModel(smail(bins=3), data.layout, sky="flat", backend="eisenstein_hu")
    stages, parameters = model.with_priors(COSMOLOGY | {"h0": (0.6, COSMOLOGY["h0"], 0.8)})
    stages += [RescaleStage(RescaleOptions.parse({}), "rescale")] * rescale
    options = LikeOptions.parse({"data_file": str(files.written(folder, data)), **options})
    row = StageRow([*stages, LikeStage(options, "like")], parameters)
    return pipeline_model(row, {"mocks_file": str(files.saved(folder, mocks))}, None)[2]


def test_a_rescale_module_does_not_hide_the_offset(tmp_path):
    mocks = files.mocks(70) + 2 * files.survey().values
    model = local_model(tmp_path, mocks, rescale=True)
    assert offset_of(mocks, model).matters
    assert "leaves out the pipeline's [rescale]" in model.remarks[0][0]


def test_an_extra_covariance_is_set_aside_with_its_order(tmp_path):
    np.save(extra := tmp_path / "extra.npy", files.survey().covariance)
    options = {"extra_covariance": str(extra), "covariance_order": "data", "covariance": "file"}
    model = local_model(tmp_path, files.mocks(70), **options)
    assert "extra_covariance" in model.remarks[0][0]
    assert "only if you set covariance = mocks" in model.remarks[0][1]
    assert model.covariance_is_exact


def test_a_covariance_that_is_itself_an_estimate_gives_no_exact_chi2(tmp_path):
    """Its noise would raise χ², and the mocks would be blamed."""
    assert not local_model(
        tmp_path, files.mocks(70), covariance_realizations=99
    ).covariance_is_exact
    mocks, model = line_fit(np.random.default_rng(2), 100, 8)
    noisy = np.cov(line_fit(np.random.default_rng(3), 14, 8)[0].T)
    found = flags(mocks, model._replace(covariance=noisy, covariance_is_exact=False))
    assert not any(found.values())


def test_the_exact_chi2_of_few_mocks_has_the_right_mean():
    random, layout = np.random.default_rng(0), Layout.unlabelled(25)
    ensembles = (MockSet(layout, random.standard_normal((60, 25))) for _ in range(40))
    means = [quadratics(whole, np.eye(25)).means["χ²"] for whole in ensembles]
    assert np.mean(means) == pytest.approx(25, rel=0.01)


@pytest.mark.parametrize(("errors", "verdict"), [(2, "none"), (3.5, "unclear"), (6, "harmful")])
def test_a_large_offset_that_few_mocks_cannot_prove_is_not_called_agreement(errors, verdict):
    mocks, model = line_fit(np.random.default_rng(0), 60, 8)
    theory = model.coefficients[0]
    mocks += theory - mocks.mean(axis=0)
    mocks += errors * offset_of(mocks, model).amplitude_error * theory
    assert offset_of(mocks, model).verdict() == verdict
    warnings = [text for text, warning in flags(mocks, model).items() if warning]
    assert len(warnings) == (verdict != "none")


def flags(mocks, model=None):
    found = assess_arrays(Layout.unlabelled(mocks.shape[1]), mocks, model).flags
    return {f"{flag.finding} {flag.explanation}": flag.warning for flag in found}


def test_a_failed_mock_and_a_wrong_covariance_are_warned_of_and_sound_mocks_are_not():
    mocks, model = line_fit(np.random.default_rng(2), 200, 8)
    covariance = 0.7 ** np.abs(np.subtract.outer(*[np.arange(8)] * 2))
    assert not any(flags(mocks, model._replace(covariance=covariance)).values())
    mocks[41] = 0
    found = flags(mocks, model._replace(covariance=covariance * 4))
    warnings = " ".join(text for text, warning in found.items() if warning)
    assert "mean and covariance (Hotelling's T²), but mock 42 has" in warnings
    ratio = float(re.search(r"on average, (\S+) times that of the analytic", warnings)[1])
    assert ratio == pytest.approx((1 + 20**2 / 200 / 8) / 4, rel=0.1)


def test_a_nuisance_parameter_that_is_biased_by_the_model_or_the_mean_is_explained():
    mocks, model = line_fit(np.random.default_rng(3), 200, 8)
    terms = model.coefficients.copy()
    terms[Monomials(2, 2).exponents[:, 1] == 2] = 0.3 * terms[2]  # b enters as b + 0.3 b²
    found = flags(mocks + 0.8 * terms[2], model._replace(coefficients=terms))
    assert any(re.match("The best fits of b are biased.*from the model", text) for text in found)
    (warning,) = (text for text in found if found[text])
    assert float(re.search(r"move b by (\S+)", warning)[1]) == pytest.approx(0.8, abs=0.15)


def test_gaussian_points_seldom_stand_out_in_the_test_of_pairs():
    random = np.random.default_rng(0)
    ensembles = (line_fit(random, 100, points)[0] for points in [2, 3, 6, 30] * 25)
    assert sum(len(trans_covariance(m, random).outstanding()) > 0 for m in ensembles) <= 2
    mocks = random.normal(size=(1000, 20))
    mocks[:, 7] = random.gamma(2, size=1000)
    assert trans_covariance(mocks, random).outstanding()[0] == 7


@pytest.mark.parametrize("sigma_a", [-1, 30.0])
def test_point_masses_are_marginalised_as_in_the_likelihood(tmp_path, sigma_a):
    """The Fisher matrices agree, whether their prior is flat or narrow."""
    layout = layout_of({GAMMA_T: ordered_pairs(2, 3)}, np.geomspace(5, 100, 4) * ARCMIN)
    model = ShearModel(SOURCES, layout, lenses=LENSES, bin_average=False, backend="eisenstein_hu")
    theory, priors = model(COSMOLOGY | BIAS), COSMOLOGY | BIAS | {"b1": (1.0, BIAS["b1"], 2.0)}
    mocks = theory * np.random.default_rng(0).normal(1, 0.05, (4000, len(layout)))
    measured = Measurement(layout, theory)
    options = {"mocks_file": str(files.saved(tmp_path, mocks)), "correction": "none"}
    fishers = []
    for masses in ({}, {"do_pm_marg": True, "sigma_a": sigma_a}):
        fishers.append(Analysis(model, measured, priors, **options, **masses).fisher()[0, 0])
    stages, parameters = model.with_priors(priors)
    like = LikeStage(
        LikeOptions.parse({"data_file": str(files.written(tmp_path, measured)), **masses}), "like"
    )
    row = StageRow([*stages, like], parameters)
    _, data, local = pipeline_model(row, {"mocks_file": options["mocks_file"]}, None)
    whole = MockSet(data.layout, data.mocks, local.jacobian)
    found = posterior_precision(whole.likelihood(Setting(correction="none")), local.jacobian)
    assert fishers[1] < 0.9 * fishers[0]
    assert found[0, 0] == pytest.approx(fishers[1], rel=0.02)
    assert "point masses" in local.remarks[-1][0]


@pytest.mark.parametrize("parameters", [2, 13, 30])
def test_no_labels_overlap_in_the_figure_of_best_fits(parameters):
    edges, heights = np.linspace(-3.3, 3.3, 41), np.ones(40)
    biases = [
        Bias("p", True, 2e-9, 0, 0, 1e-11, 1e-11, 1, 1, 2e-9 + 1e-11 * n * edges, heights, heights)
        for n in range(1, parameters + 1)
    ]
    figure = bias_figure(biases, ["intrinsic_alignment_parameters_kids--alpha"] * parameters)
    figure.draw_without_rendering()
    boxes = [
        text.get_window_extent()
        for ax in figure.axes[:parameters]
        for text in (ax.title, *ax.get_xticklabels())
        if text is ax.title or ax.get_xlim()[0] <= text.get_position()[0] <= ax.get_xlim()[1]
    ]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_the_n_body_spectra_are_called_non_gaussian(surveys):
    assert not verdicts.verdict(np.load(surveys / "nbody_cl/Cls.npy").astype(float)).gaussian


def test_reproduce_draws_ten_figures_and_a_table(tmp_path):
    assert CliRunner().invoke(app, ["reproduce", "--out", str(tmp_path)]).exit_code == 0
    assert len(list(tmp_path.glob("figure*.png"))) == 10
    documented = (pipelines.ROOT / "docs/reproduction.md").read_text()
    rows = (tmp_path / "table.md").read_text().splitlines()
    # These rows involve no random draws, so the documented ones must still be current.
    assert [
        row for row in rows if re.search("99.9%|lost|G150", row) and row not in documented
    ] == []
