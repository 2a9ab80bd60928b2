"""COSEBIs and band powers from fine bins of ξ±: files, catalogues, light cones and `init`."""

import numpy as np
import pytest
from test_measure import catalogue, measure, saved
from test_mocks_command import shearlike

import shearlike as sl
from shearlike.formats.mocks import read_mocks
from shearlike.theory.statistics.binned_xi import fewest_bins
from shearlike.vectors.spectra import ARCMIN
from support import pipelines

POINT = {"omega_m": 0.3, "S_8": 0.76, "omega_b": 0.05, "h0": 0.7, "n_s": 0.96}
STATISTICS = [sl.Cosebis(2, 300, 8), sl.BandPowers(0.5, 300, np.geomspace(100, 1500, 9))]


@pytest.mark.parametrize("statistic", STATISTICS)
def test_binned_theory_gives_the_same_as_the_spectra(statistic):
    plus, minus = fewest_bins(statistic)
    model = sl.ShearModel(
        sl.smail(bins=2),
        sl.Layout.shear(2, plus=plus, minus=minus),
        sky="flat",
        backend="eisenstein_hu",
    )
    shuffled = np.random.default_rng(0).permutation(len(model.layout))
    result = statistic.from_xi(
        sl.Measurement(model.layout, model(POINT)).select(shuffled), b_modes=True
    )
    expected = np.concatenate([table.values for table in statistic(model.spectra(POINT))], None)
    assert result.layout.same_as(statistic.layout(2, b_modes=True))
    assert np.abs(result.values - expected).max() < 1e-3 * expected.max()


def test_white_noise_is_carried_to_the_covariance_and_the_mocks():
    cosebis, angles = sl.Cosebis(2, 100, 3), sl.Angles.log_spaced(2, 100, 200)
    layout = sl.Layout.shear(1, plus=angles, minus=angles)
    variance = 2 / (layout.upper**2 - layout.lower**2)
    mocks = np.random.default_rng(0).standard_normal((5, 400))
    result = cosebis.from_xi(sl.Measurement(layout, mocks[0], np.diag(variance), mocks))
    theta = np.geomspace(2, 100, 4001) * ARCMIN
    plus = 2 * cosebis.filters(theta)[0]
    # ∫ θ T+n T+m = ∫ θ T−n T−m, so ξ+ and ξ− give the same noise.
    expected = np.trapezoid(plus[:, None] * plus * theta, theta) / 2
    assert np.allclose(result.covariance, expected, rtol=0.01, atol=0)
    assert np.allclose(result.mocks[0], result.values, atol=0)
    assert np.array_equal(cosebis.from_xi(sl.Ensemble(mocks, layout)).mocks, result.mocks)


@pytest.mark.parametrize("binning", [(2, 300, 9), (4, 300, 500), (2, 250, 500)])
def test_bins_that_are_too_wide_or_stop_short_are_refused(binning):
    angles = sl.Angles.log_spaced(*binning)
    layout = sl.Layout.shear(1, plus=angles, minus=angles)
    with pytest.raises(sl.InputError, match=r"at least \d+ logarithmic bins from 2 to 300"):
        sl.Cosebis(2, 300).from_xi(sl.Measurement(layout, np.zeros(len(layout))))


def test_kids_fine_bins_give_its_published_cosebis(surveys):
    fine = sl.read_data(surveys / "treecorr/kids1000_bin5_bin5.ascii", angle_unit="arcmin")
    ours = sl.Cosebis(0.5, 300, 20).from_xi(fine).values
    theirs = sl.read_data(surveys / "kids1000/cosebis.fits").cut(cut_bins=[1, 2, 3, 4])
    corrected = ours / (1 + 0.007) ** 2  # m of bin 5, from Asgari et al.'s Table 1
    assert np.abs((corrected - theirs.values) / np.diag(theirs.covariance) ** 0.5).max() < 0.02


def test_a_catalogue_of_e_modes_gives_no_b_modes_and_a_wrong_sign_is_noticed(tmp_path):
    paths = [saved(tmp_path / "shear.fits", catalogue(count=3000, noise=0.002))]
    options, theta = ["--cosebis", 2], (3, 40, 60)
    code, output = measure(paths, tmp_path / "a.npz", *options, theta=theta)
    assert (code, "WARNING" in output) == (0, False)
    data = sl.read_data(tmp_path / "a.npz")
    assert data.layout.angular_ranges["En"] == (3, 40, 0)
    assert np.abs(data.values[2:]).max() < 0.2 * data.values[0]
    measure(paths, tmp_path / "xi.npz", theta=theta)
    from_xi = sl.Cosebis(3, 40, 2).from_xi(sl.read_data(tmp_path / "xi.npz"), b_modes=True)
    assert np.allclose(data.values, from_xi.values, rtol=1e-6, atol=0)
    assert "already holds" in measure(paths, tmp_path / "a.npz", *options, theta=theta)[1]
    assert measure(paths, tmp_path / "a.npz", "--cosebis", 1, theta=theta)[0] == 1
    assert "WARNING" in measure(paths, tmp_path / "b.npz", *options, "--flip-g2", theta=theta)[1]
    assert "at least" in measure(paths, tmp_path / "c.npz", *options)[1]
    assert measure(paths, tmp_path / "d.npz", "--band-powers", 300, 1500, 2, theta=theta)[0] == 0
    assert list(read_mocks(tmp_path / "d.npz").layout.kinds) == ["PeeE", "PeeB"]


@pytest.mark.parametrize(
    ("module", "options"),
    [("cosebis", {"n_max": 2}), ("band_powers", {"ell_min": 30, "ell_max": 90, "n_bands": 2})],
)
def test_light_cones_scatter_about_the_theory_and_feed_the_likelihood(module, options, tmp_path):
    out, path = tmp_path / "mocks.npz", tmp_path / "pipeline.ini"
    ini = pipelines.settings(
        pipeline={"modules": "nz power limber filters like"},
        nz={"nbin": 1},
        filters={
            "file": f"modules/shearlike_{module}.py",
            "theta_min": 100,
            "theta_max": 400,
            **options,
        },
        mocks={"area": 400, "subdivide": None, "density": 20},
    )
    ini.remove_section("like")
    like = {"file": "modules/shearlike_like.py", "mocks_file": out, "use_mock": "mean"}
    with path.open("w") as stream:
        pipelines.changed(ini, {"like": like}).write(stream)
    assert shearlike("mocks", path, "--count", 16, "--out", out, "--workers", 1)[0] == 0
    ensemble, analysis = read_mocks(out), sl.Analysis.from_ini(path)
    theory = analysis.theory(analysis.start)
    assert np.allclose(ensemble.fiducial, theory, rtol=0.01, atol=0)
    assert np.all(np.abs(ensemble.mocks.mean(0) - theory) < ensemble.mocks.std(0))
    with pytest.raises(sl.InputError, match="different statistics"):
        sl.Analysis.from_ini(path, {"filters": {"theta_min": 90}})


@pytest.mark.parametrize(
    ("name", "module"), [("cosebis", "cosebis"), ("bandpowers", "band_powers")]
)
def test_init_asks_for_the_range_and_then_writes_the_module(name, module, surveys, tmp_path):
    words = ["init", tmp_path, "--data", surveys / f"kids1000/{name}.fits"]
    code, output = shearlike(*words)
    assert (code, "Set theta_min and theta_max" in output) == (1, True)
    assert shearlike(*words, "--set", "theta_min=0.5", "--set", "theta_max=300")[0] == 0
    assert f"limber {module} calibration like" in (tmp_path / "pipeline.ini").read_text()
