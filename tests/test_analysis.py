"""`ShearModel` and `Analysis`: the pipelines' numbers, from Python."""

import doctest
import pickle
import subprocess
import sys
from dataclasses import replace

import emcee
import numpy as np
import pytest
from cosmosis import Inifile, LikelihoodPipeline
from scipy import stats

import shearlike as sl
from shearlike.jobs import batches
from shearlike.theory import lin2019
from shearlike.theory.matter.analytic import EisensteinHu
from shearlike.vectors.layout import SHEAR_CL
from shearlike.vectors.spectra import spin_factor
from support import files, pipelines
from support.pipelines import COSMOLOGY, DATA, ROOT, build, evaluate, foreign
from support.stand_in import replace_camb

FIXED = {"omega_b": 0.0473, "h0": 0.6898, "n_s": 0.969}
PRIORS = {"omega_m": (0.05, 0.2905, 0.6), "sigma_8": (0.5, 0.826, 1.1), **FIXED}
X = np.linspace(-1, 1, 12)


def shear_analysis(priors=PRIORS, data=None, **options):
    data = data or files.survey()
    return sl.Analysis(
        sl.ShearModel(sl.smail(bins=3), data.layout, sky="flat", backend="eisenstein_hu"),
        data,
        priors,
        **options,
    )


def straight_line(a, b):
    return a + b * X


def line_analysis(**options):
    """A linear model, whose posterior is a known Gaussian."""
    values = straight_line(1, 2) + 0.1 * np.random.default_rng(0).standard_normal(len(X))
    data = sl.Measurement(sl.Layout.unlabelled(len(X)), values, 0.01 * np.eye(len(X)))
    analysis = sl.Analysis(straight_line, data, {"a": (-3, 3), "b": sl.Normal(2.1, 0.1)}, **options)
    design = np.column_stack([np.ones(len(X)), X])
    precision = design.T @ design / 0.01 + np.diag([0, 100])
    mean = np.linalg.solve(precision, design.T @ values / 0.01 + [0, 210])
    return analysis, mean, precision


def near_start(analysis, count):
    steps = np.random.default_rng(0).uniform(-0.01, 0.01, (count, len(analysis.start)))
    return (analysis.start + steps * np.ptp(analysis.limits, axis=1)).clip(*analysis.limits.T)


@pytest.mark.parametrize("name", sorted(p.stem for p in (ROOT / "pipelines").glob("*.ini")))
def test_every_shipped_pipeline_gives_cosmosis_own_numbers(name, monkeypatch):
    replace_camb(monkeypatch)
    ini, changes = pipelines.settings(name), {}
    if "SHEARLIKE_DATA" in str(list(ini)) or str(DATA) in str(list(ini)):
        if not (DATA / "kids1000").is_dir():
            pytest.skip("needs the survey files in $SHEARLIKE_DATA")
        if ini.get("power", "backend", fallback="") == "camb_emulated":
            changes = {"power": {"backend": "camb"}}
    analysis = sl.Analysis.from_ini(f"pipelines/{name}.ini", changes)
    points = near_start(analysis, 3)
    for sampler in ("emcee", "test"):  # packed, and unpacked
        pipeline = build(name, runtime={"sampler": sampler}, **changes)
        assert analysis.columns == [column.lower() for column in pipeline.output_names()]
        theirs = [pipeline.run_results(point) for point in points]
        np.testing.assert_allclose(
            analysis.log_likelihood(points), [r.like for r in theirs], 0, 1e-6
        )
        np.testing.assert_allclose(
            analysis.log_posterior(points), [r.post for r in theirs], 0, 1e-6
        )
    restored = pickle.loads(pickle.dumps(analysis))
    assert restored.log_likelihood(points[0]) == pytest.approx(theirs[0].like, abs=1e-6)


def test_kids_built_without_an_ini_file_equals_its_pipeline(surveys, monkeypatch):
    replace_camb(monkeypatch)
    data = sl.read_data(file := surveys / "kids1000/xipm.fits").cut(xim=(4, 300))
    model = sl.ShearModel(
        sl.read_nz(file),
        data.layout,
        backend="camb_emulated",
        nonlinear="mead2016",
        workers=1,
        ia="nla",
        sky="flat",
        bin_average=True,
        bias_covariance_file=surveys / "kids1000/SOM_cov_multiplied.asc",
    )
    priors = {"omch2": (0.051, 0.255), "ombh2": (0.019, 0.026), "h0": (0.64, 0.82)}
    priors |= {"n_s": (0.84, 1.1), "S_8": (0.1, 1.3), "mnu": 0.06}
    with pytest.raises(sl.InputError, match="halo_model_parameters--A"):
        sl.Analysis(model, data, priors | {"A": 1})
    priors |= {"halo_model_parameters--A": (2, 3.13), "intrinsic_alignment_parameters--A": (-6, 6)}
    means = (0, -0.181, -1.110, -1.395, 1.265)
    priors |= {f"uncorr_bias_{n}": sl.Normal(mean, 1) for n, mean in enumerate(means, 1)}
    analysis = sl.Analysis(
        model, data, priors | {"delta_c": sl.Normal(0, 2.3e-4, (-1.2e-3, 1.2e-3))}
    )
    pipeline = build("kids1000", power={"workers": 1})
    assert analysis.parameters[4:7] == [
        "S_8",
        "halo_model_parameters--A",
        "intrinsic_alignment_parameters--A",
    ]
    for point in near_start(analysis, 3):
        assert analysis.log_posterior(point) == pytest.approx(
            pipeline.run_results(point).post, abs=1e-6
        )
        assert pickle.loads(pickle.dumps(analysis)).theory(point).shape == (225,)


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "moped"},
        {
            "compression": "pca",
            "components": 20,
            "density": "edgeworth",
            "angle_range_xim": "9 200",
        },
        {"use_mock": 3, "correction": "hartlap"},
    ],
)
def test_likelihood_options_mean_what_they_do_in_an_ini_file(tmp_path, options):
    mocks = files.mocks(150)
    pipeline = files.fit(
        files.written(tmp_path), like=options | {"mocks_file": files.saved(tmp_path, mocks)}
    )
    analysis = shear_analysis(mocks=mocks, **options)
    assert analysis.log_likelihood([0.3, 0.8]) == pytest.approx(
        pipeline.run_results([0.3, 0.8]).like, abs=1e-8
    )


def test_cuts_made_in_python_also_reach_mocks_and_covariances_in_the_files_order(tmp_path):
    whole, mocks = files.survey(), files.mocks(150)
    cut, covariance = whole.cut(xim=(9, 200)), files.saved(tmp_path, 2 * whole.covariance)
    for options in ({"mocks": mocks}, {"covariance_file": covariance}):
        by_option = shear_analysis(angle_range_xim=(9, 200), **options).log_likelihood([0.3, 0.8])
        assert shear_analysis(data=cut, **options).log_likelihood([0.3, 0.8]) == pytest.approx(
            by_option
        )


def test_a_pipeline_with_other_peoples_modules_and_likelihoods(tmp_path):
    doubling = (
        "for _, k in block.keys('shear_cl'):\n    if k[:4] == 'bin_': block['shear_cl', k] *= 1.1"
    )
    other = f"block['likelihoods', 'h_like'] = -(block['{COSMOLOGY}', 'omega_m'] - 0.3)**2 / 2e-4"
    changes = {
        "pipeline": {"modules": "nz power limber boost xi like h"},
        "boost": foreign(tmp_path, "boost", doubling),
        "h": foreign(tmp_path, "h", other),
    }
    analysis = sl.Analysis.from_ini("pipelines/lin2019.ini", changes)
    plain, point = sl.Analysis.from_ini("pipelines/lin2019.ini"), [0.31, 0.8]
    np.testing.assert_allclose(analysis.theory(point), 1.1 * plain.theory(point), rtol=1e-10)
    expected = build(**changes).run_results(point).like
    assert pickle.loads(pickle.dumps(analysis)).log_likelihood(point) == pytest.approx(expected)
    assert analysis.best_fit()[0] == pytest.approx(0.3, abs=0.005)


def test_one_point_many_points_and_names_agree(monkeypatch):
    analysis = shear_analysis({**PRIORS, "omega_m": (0.01, 0.3, 0.6)})
    points = np.vstack([near_start(analysis, 70), [0.02, 0.8], [0.3, 1.2]])
    looped = [analysis.log_posterior(point) for point in points]
    assert looped[-2:] == [-np.inf, -np.inf]  # a negative density, and outside the prior
    assert np.isfinite(analysis.log_likelihood(points[-1]))
    assert np.isnan(analysis.theory(points)[-2]).all()
    np.testing.assert_array_equal(analysis.log_posterior(points), looped)
    by_name = analysis.log_posterior({"SIGMA_8": points[:, 1], "omega_m": points[:, 0]})
    np.testing.assert_array_equal(by_name, looped)
    assert analysis.log_likelihood(points[:0]).shape == (0,)
    monkeypatch.setattr(batches, "START_UP", 1e-6)
    analysis.workers = 2
    np.testing.assert_array_equal(analysis.log_posterior(points), looped)


@pytest.mark.parametrize("method", ["loky", "fork"][: 1 + (sys.platform == "linux")])
def test_workers_share_the_points_and_hand_back_faults(monkeypatch, method):
    monkeypatch.setattr(batches, "START_UP", 1e-9)
    monkeypatch.setattr(batches, "START_METHOD", method)

    def model(a, b):
        if a > 2.5:
            raise sl.InputError("the table ends here.")
        return a + b * X

    analysis = sl.Analysis(model, line_analysis()[0].data, {"a": (-3, 3), "b": (0, 4)})
    analysis.workers, points = 2, np.linspace([0, 1], [3, 2], 50)
    np.testing.assert_allclose(analysis.theory(points[:40]), points[:40, :1] + points[:40, 1:] * X)
    with pytest.raises(sl.InputError, match="the table ends here"):
        analysis.theory(points)


def test_a_linear_model_has_its_closed_forms():
    analysis, mean, precision = line_analysis()
    np.testing.assert_allclose(analysis.jacobian(), np.column_stack([X**0, X]), atol=1e-9)
    np.testing.assert_allclose(analysis.fisher(), precision, atol=1e-5)
    np.testing.assert_allclose(
        analysis.fisher(priors=False), precision - np.diag([0, 100]), atol=1e-5
    )
    np.testing.assert_allclose(best := analysis.best_fit(), mean, atol=1e-4)
    fit = analysis.goodness_of_fit(best)["shear"]
    assert fit.chi2 == pytest.approx(-2 * analysis.log_likelihood(best))
    assert fit.signal_to_noise == pytest.approx(np.linalg.norm(straight_line(*best)) / 0.1)
    assert fit.constrained == pytest.approx(2 - 100 / precision[1, 1], abs=0.01)
    prior = stats.truncnorm(-5, 5, 2.1, 0.1)
    assert analysis.log_prior([0, 2]) == pytest.approx(prior.logpdf(2) - np.log(6))
    np.testing.assert_allclose(analysis.prior_transform([0.25, 0.9]), [-1.5, prior.ppf(0.9)])


def assert_posterior(samples, weights, mean, precision):
    sigma = np.sqrt(np.diag(np.linalg.inv(precision)))
    np.testing.assert_allclose((np.average(samples, 0, weights) - mean) / sigma, 0, atol=0.15)
    np.testing.assert_allclose(
        np.sqrt(np.diag(np.cov(samples.T, aweights=weights))), sigma, rtol=0.1
    )


@pytest.mark.parametrize("sampler", ["hmc", "dali"])
def test_our_samplers_give_a_chain_with_named_columns(sampler):
    analysis, mean, precision = line_analysis()
    chain = analysis.sample(sampler, effective_samples=2000, seed=0)
    assert chain.converged
    assert_posterior(np.column_stack([chain["a"], chain["b"]]), None, mean, precision)
    assert chain.to_getdist().getMeans()[0] == pytest.approx(chain.mean("a"))
    assert not analysis.sample(sampler, max_samples=200, seed=0).converged


def test_emcee_samples_it():
    analysis, mean, precision = line_analysis()
    sampler = emcee.EnsembleSampler(32, 2, analysis.log_posterior, vectorize=True)
    sampler.random_state = np.random.RandomState(0).get_state()
    sampler.run_mcmc(mean + 0.01 * np.random.default_rng(0).standard_normal((32, 2)), 800)
    assert_posterior(sampler.get_chain(discard=100, flat=True), None, mean, precision)


def test_nautilus_samples_it():
    nautilus = pytest.importorskip("nautilus")
    analysis, mean, precision = line_analysis()
    sampler = nautilus.Sampler(
        analysis.prior_transform,
        analysis.log_likelihood,
        n_dim=2,
        n_live=150,
        n_networks=0,
        vectorized=True,
        seed=0,
    )
    sampler.run(n_eff=1000)
    points, log_weights, _ = sampler.posterior()
    assert_posterior(points, np.exp(log_weights), mean, precision)


def test_cobaya_evaluates_it():
    cobaya = pytest.importorskip("cobaya")
    analysis, names = shear_analysis(), ["omega_m", "sigma_8"]
    model = cobaya.get_model(
        {
            "likelihood": {
                "shear": {"external": lambda **p: analysis.log_likelihood(p), "input_params": names}
            },
            "params": {
                n: {"prior": list(ends)} for n, ends in zip(names, analysis.limits, strict=True)
            },
        }
    )
    assert model.logpost([0.3, 0.8]) == pytest.approx(analysis.log_posterior([0.3, 0.8]))


def test_the_best_fit_to_noiseless_data_is_the_truth_from_far_away():
    priors = {"omega_m": (0.1, 0.5, 0.6), "S_8": (0.1, 0.4, 1.3), **FIXED}
    best = shear_analysis(priors, files.survey(noisy=False)).best_fit()
    np.testing.assert_allclose(best, [0.2905, 0.826 * np.sqrt(0.2905 / 0.3)], atol=5e-4)


@pytest.mark.parametrize("sheared", [False, True])
def test_spectra_get_the_spin_factor_only_if_they_are_e_modes(sheared):
    ell, nowhere = np.array([2.5, 10, 300]), np.full(3, np.nan)
    labels = np.full(3, "shear_cl"), np.ones(3, int), np.ones(3, int), ell, nowhere, nowhere
    layout = sl.Layout(*labels, {"shear_cl": SHEAR_CL}, spin_factor=sheared)
    model = sl.ShearModel(sl.smail(bins=1), layout, backend="eisenstein_hu")
    convergence = model.spectra(lin2019.cosmology(), m1=0.1)
    expected = np.exp(np.interp(np.log(ell), np.log(convergence.x), np.log(convergence.pair(1, 1))))
    factor = spin_factor(ell) if sheared else 1
    assert spin_factor(2.5) == pytest.approx(4.5 * 3.5 * 2.5 * 1.5 / 81)
    np.testing.assert_allclose(model(lin2019.cosmology(), m1=0.1), expected * factor, rtol=3e-3)


@pytest.mark.parametrize(
    ("model", "priors", "options", "message"),
    [
        ({"sky": "Flat"}, {}, {}, "sky = Flat"),
        ({"skye": "flat"}, {}, {}, "Did you mean 'sky'"),
        ({"ia": "nlaa"}, {}, {}, "Did you mean 'nla'"),
        ({"nonlinear": "mead2020"}, {}, {}, "needs backend = camb"),
        ({"ia": "nla"}, {}, {}, "'a' is missing"),
        ({}, {"A": 1}, {}, "ia='nla'"),
        ({}, {"w0": -1}, {}, "not a parameter"),
        ({}, {"bias_4": 0.0}, {}, "not a parameter"),
        ({}, {"S_8": 0.8}, {}, "amplitude more than once"),
        ({}, {"m1": (0.1, -0.1)}, {}, r"\(lowest, highest\)"),
        ({}, {}, {"density": "Gaussian"}, "density = Gaussian"),
        ({}, {}, {"correction": "Hartlap"}, "correction = Hartlap"),
        ({}, {}, {"compresion": "pca"}, "Did you mean 'compression'"),
        ({}, {}, {"data_file": "x.fits"}, "already read"),
    ],
)
def test_python_refuses_what_an_ini_file_would(model, priors, options, message):
    data = files.survey()
    with pytest.raises(sl.InputError, match=message):
        sl.Analysis(
            sl.ShearModel(sl.smail(bins=3), data.layout, **{"backend": "eisenstein_hu"} | model),
            data,
            PRIORS | priors,
            **options,
        )


def test_points_of_the_wrong_shape_are_refused():
    analysis = shear_analysis()
    for points in (0.3, [0.3], np.ones((2, 3)), {"omega_m": 0.3}, {"omega_m": 0.3, "s8": 0.8}):
        with pytest.raises(sl.InputError, match="sigma_8"):
            analysis.log_likelihood(points)


def test_one_transfer_function_serves_a_prior_that_starts_at_massless_neutrinos():
    analysis = shear_analysis(PRIORS | {"mnu": (0, 0, 0.5)})
    at_zero, beside = analysis.theory([[0.3, 0.8, 0], [0.3, 0.8, 1e-7]])
    np.testing.assert_allclose(at_zero, beside, rtol=1e-4)


def test_set_up_says_which_model_is_in_use(capsys):
    shear_analysis(PRIORS | {"m0": 0.01})
    printed = capsys.readouterr().out
    for words in ("Eisenstein and Hu", "takahashi", "no alignments", "flat sky", "multiplicative"):
        assert words in printed
    with sl.quiet():
        shear_analysis()
    assert capsys.readouterr().out == ""


def in_capitals(section, values, priors=(), **more):
    ini = pipelines.settings(like={"compression": "none"})
    lines = [
        f"[{section}]",
        *(f"{k} = {' '.join(map(str, np.ravel(v)))}" for k, v in values.items()),
    ]
    files = {
        "values": Inifile.from_lines(lines),
        "priors": Inifile.from_lines(list(priors) or ["[a]"]),
    }
    return LikelihoodPipeline(ini, **files, **more)


def test_sections_and_overrides_in_capitals_are_as_in_lower_case():
    with pytest.raises(sl.InputError, match="Did you mean 'w'"):
        in_capitals(COSMOLOGY.upper(), PRIORS | {"w0": (-2, -1, 0)})
    prior = [f"[{COSMOLOGY}]", "omega_m = gaussian 0.3 0.01"]
    upper, lower = (in_capitals(name, PRIORS, prior) for name in (COSMOLOGY.upper(), COSMOLOGY))
    assert evaluate(upper, omega_m=0.32).post == evaluate(lower, omega_m=0.32).post
    fixed = in_capitals(COSMOLOGY, PRIORS, override={(COSMOLOGY, "SIGMA_8"): "0.8"})
    assert [parameter.name for parameter in fixed.varied_params] == ["omega_m"]
    assert evaluate(fixed).block[COSMOLOGY, "sigma_8"] == 0.8


def test_a_parameter_that_a_later_module_registers_is_honoured(tmp_path):
    (module := tmp_path / "registers_w.py").write_text(
        "from cosmosis.runtime.parameter import register_new_parameter\n"
        f"def setup(options): register_new_parameter(options, '{COSMOLOGY}', 'w', -2, -1, -0.4)\n"
        "def execute(block): return 0\n"
    )
    late = build(pipeline={"modules": "nz power limber xi like late"}, late={"file": module})
    listed = build(values={COSMOLOGY: {"w": "-2 -1 -0.4"}})
    assert evaluate(late, w=-0.8).like == pytest.approx(evaluate(listed, w=-0.8).like)


THREADS_CHECK = """
import sys, shearlike as sl
assert "numpy" not in sys.modules and sl.__version__
import scipy.linalg
from cosmosis import LikelihoodPipeline
from threadpoolctl import threadpool_info, threadpool_limits
threadpool_limits(2, "blas")
sl.Analysis.from_ini("pipelines/euclid.ini").best_fit()
pipeline = LikelihoodPipeline("pipelines/euclid.ini")
pipeline.run_results(pipeline.start_vector())
assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {2}
"""


def test_importing_is_quick_and_setting_up_leaves_the_users_threads(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS")
    assert (
        subprocess.run([sys.executable, "-c", THREADS_CHECK], capture_output=True).returncode == 0
    )


@pytest.mark.parametrize("name", sl.__all__)
def test_every_public_name_has_a_docstring_whose_example_holds(name, tmp_path, monkeypatch):
    for folder in ("data", "ini", "modules", "pipelines"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    public = getattr(sl, name)
    assert ">>>" in public.__doc__
    names = {"np": np, "sl": sl, "replace": replace} | {
        other: getattr(sl, other) for other in sl.__all__
    }
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for example in doctest.DocTestFinder().find(public, name, globs=names):
        assert runner.run(example).failed == 0


def test_steps_in_nuisance_parameters_reuse_the_power_spectrum(monkeypatch):
    layout = sl.Layout.shear(2, plus=sl.Angles.log_spaced(5, 100, 3), minus=None)
    model = sl.ShearModel(sl.smail(bins=2), layout, ia="nla", backend="eisenstein_hu")
    point = {"omega_m": 0.3, "S_8": 0.8, "omega_b": 0.05, "h0": 0.7, "n_s": 0.96, "A": 0.5}
    solve, cosmologies = EisensteinHu.__call__, []
    first = model(point)
    monkeypatch.setattr(
        EisensteinHu, "__call__", lambda self, x: cosmologies.append(x) or solve(self, x)
    )
    assert np.all(model(point | {"A": 1.0}) != first)
    assert np.all(model(point | {"n_s": 0.96 + 1e-9}) != first)
    assert np.array_equal(model(point), first)
    assert [cosmology.n_s for cosmology in cosmologies] == [0.96 + 1e-9]


def test_a_path_given_as_mocks_is_pointed_to_the_reader():
    with pytest.raises(sl.InputError, match=r"read_mocks\('mocks.txt'\)"):
        line_analysis(mocks="mocks.txt")


@pytest.mark.parametrize(("last", "offered"), [(100, True), (70, False)])
def test_bin_average_is_offered_only_for_angles_that_allow_it(tmp_path, last, offered):
    (path := tmp_path / "xi.txt").write_text(f"theta_arcmin xip\n1 1e-4\n10 1e-5\n{last} 1e-6\n")
    with pytest.raises(sl.InputError, match="theta_edges") as refusal:
        sl.ShearModel(sl.smail(bins=1), sl.read_data(path).layout)
    assert ("bin_average = T" in str(refusal.value)) == offered
