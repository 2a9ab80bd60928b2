"""Inputs that cannot belong together are refused by name, and those that can are not."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import shearlike as sl
from shearlike.analysis import checks
from shearlike.cli.main import app
from shearlike.theory import lin2019
from shearlike.vectors.layout import SHEAR_CL, SHEAR_CL_BB
from support import files

DATA, TRUTH, BINS = files.survey(), files.survey(noisy=False).values, sl.smail(bins=3)
FIXED = {"omega_b": 0.0473, "h0": 0.6898, "n_s": 0.969}
PRIORS = {"omega_m": (0.1, 0.6), "S_8": (0.4, 0.78, 1.2), **FIXED}
SIGMA = np.sqrt(np.diag(DATA.covariance))


def set_up(data=DATA, bins=BINS, priors=PRIORS, **options):
    with sl.quiet():
        return sl.Analysis(
            sl.ShearModel(bins, data.layout, backend="eisenstein_hu"), data, priors, **options
        )


def in_units(factor, data=DATA):
    factors = factor * np.ones(len(data.values))
    return replace(
        data, values=data.values * factors, covariance=data.covariance * np.outer(factors, factors)
    )


def jackknife_rows(count=100):
    patches = TRUTH + (files.mocks(count, seed=3) - TRUTH) * np.sqrt(count)
    return patches.mean(axis=0), (patches.sum(axis=0) - patches) / (count - 1)


def band_powers(error=0.1):
    ell, nowhere = np.tile(np.geomspace(100, 1500, 8), 2), np.full(16, np.nan)
    bins = np.repeat([1, 3], 8)
    layout = sl.Layout(
        np.full(16, "shear_cl"), bins, bins, ell, nowhere, nowhere, {"shear_cl": SHEAR_CL}
    )
    values = sl.ShearModel(BINS, layout, backend="eisenstein_hu")(lin2019.cosmology())
    return sl.Measurement(layout, values, np.diag((error * values) ** 2))


FAULTS = {
    "inverse": (replace(DATA, covariance=np.linalg.inv(DATA.covariance)), "inverse covariance"),
    "correlation": (
        replace(DATA, covariance=DATA.covariance / np.outer(SIGMA, SIGMA)),
        "correlation matrix",
    ),
    "sigma for variance": (replace(DATA, covariance=np.diag(SIGMA)), "standard deviations"),
    "data too small": (replace(DATA, values=DATA.values * 1e-4), "unit"),
    "data too large": (replace(DATA, values=DATA.values * 1e4), r"1(\.\d)?e\+04 times the theory"),
    "both too large": (in_units(100), "times the theory"),
    "both too small": (in_units(0.01), "times the theory"),
    "covariance too small": (replace(DATA, covariance=DATA.covariance / 1000), "far too small"),
    "theta xi": (in_units(DATA.layout.scales()), "theta xi"),
    "ell^2 C_ell": (in_units(band_powers().layout.x ** 2, band_powers()), r"ell\^2 C_ell"),
    "weak ell^2 C_ell": (in_units(band_powers().layout.x ** 2, band_powers(0.8)), r"ell\^2 C_ell"),
    "sign": (in_units(-1.0), "no model in the prior"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_refused_with_its_likely_cause_unless_told_to_go_on(fault):
    data, cause = FAULTS[fault]
    with pytest.raises(sl.InputError, match=rf"{cause}.*check_inputs = F"):
        set_up(data)
    assert np.isfinite(set_up(data, check_inputs=False).log_likelihood([0.3, 0.8]))


def test_an_ini_file_gets_the_same_check_and_names_its_file(tmp_path):
    path = files.written(tmp_path, FAULTS["inverse"][0])
    with pytest.raises(sl.InputError, match=r"\[like\]: .*survey\.fits: .*inverse covariance"):
        files.fit(path)


@pytest.mark.parametrize("count", [70, 300])
def test_jackknife_rows_are_refused_as_mocks_and_taken_when_named(tmp_path, count):
    values, rows = jackknife_rows(count)
    data = sl.Measurement(DATA.layout, values)
    with pytest.raises(sl.InputError, match=r"jackknife.*covariance_file.*jackknife = T"):
        set_up(data, mocks=rows)
    analysis = set_up(data, covariance_file=files.saved(tmp_path, rows), jackknife=True)
    like = analysis.likelihoods["shear"]
    assert like.likelihood.realizations == count
    np.testing.assert_allclose(like.covariance.variances, (count - 1) * rows.var(axis=0))
    assert np.median(like.covariance.variances / SIGMA**2) == pytest.approx(1, abs=0.15)


def test_an_n_of_z_with_more_bins_than_the_data_is_refused_but_a_cut_is_not():
    with pytest.raises(sl.InputError, match=r"n\(z\) has 4 redshift bins, but the data have 3"):
        set_up(DATA.cut(xim=(9, 200)), sl.smail(bins=4))
    last = [(1, 3), (2, 3), (3, 3)]
    assert len(set_up(DATA.cut(cut_xip=last, cut_xim=last)).data.values) == 30


def test_a_slow_model_is_not_fitted_but_wild_units_are_still_refused(monkeypatch):
    monkeypatch.setattr(checks, "SLOW_MODEL", -1)
    calls = []

    def model(amplitude):
        calls.append(amplitude)
        return amplitude * TRUTH

    sl.Analysis(model, DATA, {"amplitude": (0, 0.02, 2)})
    assert len(calls) <= 3
    with pytest.raises(sl.InputError, match="no model in the prior"):
        sl.Analysis(model, in_units(1e4), {"amplitude": (0, 2)})


def test_null_tests_tensions_and_noiseless_data_pass():
    noise = DATA.values - TRUTH
    for values in (TRUTH, noise, 0 * TRUTH, 1.9 * TRUTH + noise):
        set_up(replace(DATA, values=values), priors=PRIORS | {"S_8": (0.78, 0.82)})
    spectra = band_powers()
    b_modes = replace(
        spectra, layout=spectra.layout.renamed(SHEAR_CL_BB), values=1e-4 * spectra.values
    )
    sl.Analysis(lambda b: b * b_modes.values, b_modes, {"b": (0, 2)})
    biased = files.mocks(200) + 0.3 * TRUTH
    set_up(replace(DATA, values=biased.mean(axis=0)), mocks=biased)


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_no_false_alarm_on_simulated_surveys_with_poor_start_points(first_seed):
    """Each has its own binning, noise and truth, with baryons and a w that go unfitted."""
    for seed in range(first_seed, first_seed + 50):
        random = np.random.default_rng(seed)
        count, angles = int(random.integers(1, 4)), int(random.choice([4, 6, 9, 20]))
        layout, model, covariance = simulated_survey(count, angles)
        truth = {"omega_m": random.uniform(0.2, 0.45), "S_8": random.uniform(0.6, 1.0), **FIXED}
        signal = model(**truth, A=random.uniform(-1, 2), w=random.uniform(-1.3, -0.7))
        signal *= 1 - random.uniform(0, 0.25) / (1 + (layout.scales() / 5) ** 2)
        wanted = np.exp(random.uniform(np.log(3), np.log(500))) if seed > 1 else (3, 500)[seed]
        covariance = covariance * (signal @ np.linalg.solve(covariance, signal)) / wanted**2
        noise = np.linalg.cholesky(covariance) @ random.standard_normal((len(signal), 101))
        data = sl.Measurement(layout, signal + noise[:, 0] * (seed % 5 > 0), covariance)
        ranges = {"omega_m": (0.1, 0.7), "S_8": (0.1, 1.3), "A": (-6, 6)}
        priors = {name: (a, random.uniform(a, b), b) for name, (a, b) in ranges.items()}
        mocks = {"mocks": signal + noise.T[1:], "compression": "moped"} if seed % 4 == 0 else {}
        with sl.quiet():
            assert len(sl.Analysis(model, data, priors | FIXED, **mocks).start) == 3


@cache
def simulated_survey(count, angles):
    bins = sl.Angles.log_spaced(1, 300, angles)
    layout = sl.Layout.shear(count, plus=bins, minus=bins)
    model = sl.ShearModel(
        sl.smail(bins=count), layout, ia="nla", sky="flat", backend="eisenstein_hu"
    )
    spectra, density = model.spectra(lin2019.cosmology(), A=0), 30 ** (angles % 3 / 2)
    return (
        layout,
        model,
        sl.gaussian_covariance(layout, spectra, area=1e3, density=density, shape_noise=0.28),
    )


def init(folder, *arguments):
    result = CliRunner().invoke(app, ["init", str(folder / "run"), *map(str, arguments)])
    return result.output if result.exit_code == 0 else f"refused: {result.exception}"


def test_init_prints_the_best_fit(tmp_path):
    printed = init(tmp_path, "--data", files.written(tmp_path, bins=BINS))
    pattern = r"chi2 = (\S+) for (\d+) degrees of freedom.*signal-to-noise ratio is ([\d.]+\d)"
    chi2, freedom, ratio = map(float, re.search(pattern, printed).groups())
    residual = DATA.values - TRUTH
    at_truth = residual @ np.linalg.solve(DATA.covariance, residual)
    assert at_truth - stats.chi2(5).ppf(0.999) < chi2 < at_truth + 0.5
    assert 55 <= freedom <= 58
    assert ratio == pytest.approx(np.sqrt(TRUTH @ np.linalg.solve(DATA.covariance, TRUTH)), rel=0.1)


@pytest.mark.parametrize(
    ("file", "options", "expected"),
    [
        ("kids1000/xipm.fits", [], "bin_average = T"),
        ("des_y3/xipm_with_kids_cosebis.fits", ["--set", "nz_name=nz_source_des"], "known edges"),
        ("decade/ngc.fits", [], "known edges"),
        ("sacc/legacy_sacc_data.fits", [], "bin_average = F"),
        ("sacc/hsc_y1_cl.sacc", [], "shear_cl: 60 points"),
        ("covariance/des_y3_cosmocov.fits", [], "degrees of freedom"),
        ("kids1000/bandpowers.fits", [], r"refused: .*band powers depend on the range of angles"),
    ],
)
def test_public_survey_files_pass_unless_they_are_not_what_they_seem(
    surveys, tmp_path, file, options, expected
):
    printed = init(tmp_path, "--data", surveys / file, *options)
    assert re.search(expected, printed, re.S)
    assert printed.startswith("refused") == expected.startswith("refused")


def test_kids_with_a_column_of_totals_or_a_removed_tracer_is_never_fitted_wrongly(
    surveys, tmp_path
):
    import sacc

    path = surveys / "kids1000/xipm.fits"
    data, bins = sl.read_data(path), sl.read_nz(path)
    np.savetxt(
        tmp_path / "nz.txt", np.c_[bins.z, bins.n.mean(0), bins.n.T], header="z_mid a b c d e f"
    )
    assert init(tmp_path, "--data", path, "--nz", tmp_path / "nz.txt").startswith("refused")
    sl.write_sacc(tmp_path / "whole.fits", data, bins)
    (cut := sacc.Sacc.load_fits(str(tmp_path / "whole.fits"))).remove_tracers(["source_0"])
    cut.save_fits(str(tmp_path / "four.fits"))
    options = "--set", "bin_average=T", "--set", "check_inputs=F"
    assert "has 5 source bins" in init(
        tmp_path, "--data", tmp_path / "four.fits", "--nz", path, *options
    )


def test_a_cosmolike_mask_is_honoured_from_python(surveys):
    (dataset,) = (surveys / "cosmolike_kids").glob("*.dataset")
    analysis = set_up(sl.read_data(dataset), sl.read_nz(dataset))
    assert analysis.theory(analysis.start).shape == (195,)


@pytest.mark.parametrize("correlation", [0.0, 0.6])
def test_init_takes_the_prior_on_the_shifts_from_a_sacc_file(tmp_path, correlation):
    import sacc

    sl.write_sacc(tmp_path / "plain.fits", DATA, BINS)
    file, mean, sigma = (
        sacc.Sacc.load_fits(str(tmp_path / "plain.fits")),
        [0.02, -0.01, 0.0],
        [0.03, 0.01, 0.02],
    )
    covariance = np.outer(sigma, sigma) * (correlation + (1 - correlation) * np.eye(3))
    names = [f"source_{n}" for n in range(3)]
    file.add_tracer_uncertainty_object(
        sacc.NZShiftUncertainty("dz", names, mean, np.linalg.cholesky(covariance))
    )
    file.save_fits(str(tmp_path / "prior.fits"))
    printed = init(tmp_path, "--data", tmp_path / "prior.fits", "--set", "backend=eisenstein_hu")
    assert "shifts are those in its file" in printed
    analysis = sl.Analysis.from_ini(tmp_path / "run/pipeline.ini")
    places = [n for n, name in enumerate(analysis.parameters) if "bias_" in name]
    cube = np.full((4, len(analysis.start)), 0.5)
    cube[[1, 2, 3], places] = stats.norm.cdf(1)
    keys = [("wl_photoz_errors", f"bias_{n}") for n in (1, 2, 3)]
    centre, *moved = (
        analysis.row.run(point).derived(keys) for point in analysis.prior_transform(cube)
    )
    np.testing.assert_allclose(centre, mean, atol=1e-6)
    steps = np.subtract(moved, centre)
    np.testing.assert_allclose(steps.T @ steps, covariance, atol=1e-8)


def test_a_sacc_file_of_e_modes_is_fitted_exactly_at_low_multipoles(tmp_path):
    ell, nowhere, ones = np.array([2.5, 5, 10, 100]), np.full(4, np.nan), np.ones(4, int)
    layout = sl.Layout(
        np.full(4, "shear_cl"), ones, ones, ell, nowhere, nowhere, {"shear_cl": SHEAR_CL}
    )
    convergence = sl.ShearModel(BINS, layout, backend="eisenstein_hu")(lin2019.cosmology())
    values = convergence * (ell + 2) * (ell + 1) * ell * (ell - 1) / (ell + 0.5) ** 4
    data = sl.Measurement(replace(layout, spin_factor=True), values, np.diag(values / 100) ** 2)
    sl.write_sacc(path := tmp_path / "e_modes.fits", data)
    changes = {"pipeline": {"modules": "nz power limber like"}, "like": {"check_inputs": "F"}}
    np.testing.assert_allclose(files.result(path, "theory", **changes), values, rtol=1e-10)
    changes["like"]["spin_factor"] = "F"
    np.testing.assert_allclose(files.result(path, "theory", **changes), convergence, rtol=1e-10)
