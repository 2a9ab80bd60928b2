"""Stretches and modes of n(z), against closed forms."""

import numpy as np
import pytest

import shearlike as sl
from shearlike.errors import UnphysicalError
from shearlike.stages.nz import NzOptions, NzStage
from shearlike.stages.parameters import Parameter
from shearlike.stages.photoz import PhotozOptions, PhotozStage
from shearlike.stages.row import StageRow
from shearlike.theory.tracers.redshift_errors import shifted
from shearlike.vectors.layout import W_THETA

COSMOLOGY = {"omega_m": 0.3, "sigma_8": 0.8, "omega_b": 0.05, "h0": 0.7, "n_s": 0.96}
ANGLES = sl.Angles.log_spaced(2.5, 250, 5)
LAYOUT = sl.Layout.shear(2, plus=ANGLES, minus=ANGLES)
Z = np.linspace(0, 2.5, 251)
MEANS, SIGMAS = np.array([0.7, 1.2]), np.array([0.08, 0.12])


def gaussians(z, means=MEANS, sigmas=SIGMAS):
    means, sigmas = means[:, None], sigmas[:, None]
    return sl.RedshiftBins(
        z, np.exp(-(((z - means) / sigmas) ** 2) / 2) / sigmas / np.sqrt(2 * np.pi)
    )


def predict(bins, options=None, **values):
    return sl.ShearModel(bins, LAYOUT, ia="nla", **{"backend": "eisenstein_hu"} | (options or {}))(
        COSMOLOGY | values, A=1.0
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_stretched_and_shifted_gaussian_is_a_gaussian(seed):
    random = np.random.default_rng(seed)
    shifts, widths = random.uniform(-0.1, 0.1, 2), random.uniform(0.6, 1.5, 2)
    z, n = shifted(gaussians(Z), shifts, widths)
    assert n == pytest.approx(gaussians(z, MEANS + shifts, SIGMAS * widths).n, abs=1e-4)


def test_widths_need_no_shifts():
    expected = predict(gaussians(Z, sigmas=SIGMAS * [1.3, 0.8]))
    assert predict(gaussians(Z), width_1=1.3, width_2=0.8) == pytest.approx(
        expected, rel=2e-4, abs=0
    )


def test_a_stretch_never_loses_galaxies_off_the_table():
    box = sl.RedshiftBins(Z[100:], np.ones((1, 151)))
    with pytest.raises(UnphysicalError, match="Continue the n"):
        shifted(box, [0.0], [2.0])
    with pytest.raises(UnphysicalError, match="1 leaves a bin as it is"):
        shifted(box, [0.0], [0.0])


def mode_file(folder, points, **changes):
    """Mode 1 turns bin 1 into another Gaussian, and mode 2 does that to bin 2."""
    z = np.linspace(0, 2.5, points)
    change = gaussians(z, MEANS + 0.1, 1.2 * SIGMAS).n - gaussians(z).n
    arrays = {"U": np.eye(2)[:, :, None] * change, "z": z} | changes
    np.savez(path := folder / "modes.npz", **{k: x for k, x in arrays.items() if x is not None})
    return path


def after_photoz(bins, options, values):
    stages = [NzStage(NzOptions(), "nz", bins), PhotozStage(PhotozOptions.parse(options), "photoz")]
    parameters = [Parameter.given_as("wl_photoz_errors", *item) for item in values.items()]
    return StageRow(stages, parameters).prepare().get("nz_source", sl.RedshiftBins)


@pytest.mark.parametrize("points", [126, 251, 700])
def test_modes_are_added_to_the_normalised_bins_on_any_grid(tmp_path, points):
    unnormalised = sl.RedshiftBins(Z, 7 * gaussians(Z).n)
    options = {"modes_file": mode_file(tmp_path, points)}
    z, n = after_photoz(unnormalised, options, {"u_1": 1.0, "u_2": 0.25})
    share = np.array([[1.0], [0.25]])
    expected = (1 - share) * gaussians(z).n + share * gaussians(z, MEANS + 0.1, 1.2 * SIGMAS).n
    assert n == pytest.approx(expected, abs=1e-3)


def test_modes_come_before_the_stretch_and_shift(tmp_path):
    options = {"modes_file": mode_file(tmp_path, 251, z=None), "modes_z": "0 2.5"}
    z, n = after_photoz(gaussians(Z), options, {"u_1": 1.0, "bias_0": 0.02, "width_0": 0.9})
    expected = gaussians(z, np.add(MEANS, [0.12, 0.02]), 0.9 * SIGMAS * [1.2, 1])
    assert n == pytest.approx(expected.n, abs=1e-3)


@pytest.mark.parametrize(
    ("changes", "values", "message"),
    [
        ({"z": None}, {"u_1": 0}, "modes_z"),
        ({"U": None}, {"u_1": 0}, "Name the modes 'U'"),
        ({"U": np.zeros((2, 251))}, {"u_1": 0}, "axes"),
        ({"U": np.zeros((2, 3, 251))}, {"u_1": 0}, r"modes\.npz.*for 3 bins"),
        ({"U": np.full((1, 2, 251), np.nan)}, {"u_1": 0}, "finite"),
        ({"U": np.full((1, 2, 251), "text")}, {"u_1": 0}, "cannot be read"),
        ({"z": 3 * Z}, {"u_1": 0}, "reach beyond"),
        ({}, {"u_2": 0}, "without gaps"),
        ({}, {"u_0": 0, "u_1": 0}, "u_0"),
        ({}, {"bias_0": 0}, "no modes"),
    ],
)
def test_modes_that_do_not_fit_are_refused(tmp_path, changes, values, message):
    with pytest.raises(sl.InputError, match=message):
        after_photoz(gaussians(Z), {"modes_file": mode_file(tmp_path, 251, **changes)}, values)


def test_a_model_takes_modes_and_widths_for_the_sources(tmp_path):
    expected = predict(gaussians(Z, np.add(MEANS, [0.1, 0]), SIGMAS * [1.2, 0.8]))
    actual = predict(gaussians(Z), {"modes_file": mode_file(tmp_path, 251)}, u_1=1.0, width_2=0.8)
    assert actual == pytest.approx(expected, rel=2e-4, abs=0)


def test_a_model_takes_modes_for_the_lenses(tmp_path):
    def clustering(lenses, values, **options):
        layout = LAYOUT[LAYOUT.statistic == "xip"].renamed(W_THETA)
        model = sl.ShearModel(
            gaussians(Z),
            layout,
            lenses=lenses,
            non_limber=False,
            **{"backend": "eisenstein_hu"} | options,
        )
        return model(COSMOLOGY | values, b1=1.5, b2=2.0)

    expected = clustering(gaussians(Z, np.add(MEANS, [0.1, 0]), SIGMAS * [1.2, 1]), {})
    actual = clustering(gaussians(Z), {"u_1": 1.0}, lens_modes_file=mode_file(tmp_path, 251))
    assert actual == pytest.approx(expected, rel=2e-4, abs=0)


def two_samples(second, **options):
    stages = []
    for sample, more in (("source", {}), (second, options)):
        stages.append(NzStage(NzOptions.parse({"sample": sample}), "nz", gaussians(Z)))
        stages.append(PhotozStage(PhotozOptions.parse({"sample": sample} | more), "photoz"))
    shift = Parameter.given_as("wl_photoz_errors", "bias_0", 0.05)
    return StageRow(stages, [shift]).prepare().get(f"nz_{second}", sl.RedshiftBins)


@pytest.mark.parametrize("sample", ["lens", "kids"])
def test_a_second_sample_takes_the_sources_shifts_only_when_told_to(sample):
    with pytest.raises(sl.InputError, match=f"Set bias_section = {sample}_photoz_errors"):
        two_samples(sample)
    shared = two_samples(sample, bias_section="wl_photoz_errors")
    assert shared.means() == pytest.approx(MEANS + 0.05, abs=1e-4)
