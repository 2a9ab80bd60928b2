"""Blinding moves S8 by a hidden amount, shows nothing, and is undone exactly."""

import re
from dataclasses import replace

import numpy as np
import pytest
import sacc
from astropy.io import fits
from twopoint import TwoPointFile
from typer.testing import CliRunner

import shearlike as sl
from shearlike import blind, unblind
from shearlike.analysis import blinding
from shearlike.cli.main import app
from shearlike.formats.blinding_key import read_key
from shearlike.formats.copied_table import write_copied_table
from shearlike.formats.copies import Stored, write_copy
from shearlike.formats.origin import Origin
from shearlike.formats.sources import published_bin_average
from shearlike.stages.xi import XiOptions, XiStage
from shearlike.vectors.layout import COSEBIS, GAMMA_T, SHEAR_CL, W_THETA
from shearlike.vectors.spectra import ARCMIN, AngularRange, ordered_pairs
from support import files, lenses
from support.blinding import key_with, least_squares_fit, refitted
from support.pipelines import ROOT, foreign

OTHERS = {"omega_b": 0.0473, "h0": 0.6898, "n_s": 0.969}
PIPELINE = """
[pipeline]
modules = nz power limber xi {modules} like
values = {folder}/values.ini
[nz]
file = modules/shearlike_nz.py
model = smail
nbin = 3
[power]
file = modules/shearlike_power.py
backend = eisenstein_hu
[limber]
file = modules/shearlike_limber.py
[xi]
file = modules/shearlike_xi.py
data_file = {data}
sky = flat
{xi}
[like]
file = modules/shearlike_like.py
data_file = {data}
{like}
"""


def pipeline(folder, data, like="", *, xi="", modules="", amplitude="S_8 = 0.5 0.8 1.1"):
    fixed = "".join(f"{name} = {value}\n" for name, value in OTHERS.items())
    values = f"[cosmological_parameters]\nomega_m = 0.15 0.3 0.6\n{amplitude}\n{fixed}"
    (folder / "values.ini").write_text(values)
    (path := folder / "pipeline.ini").write_text(PIPELINE.format(**locals()))
    return path


def twopoint(folder, data=None):
    sl.write_twopoint(folder / "data.fits", data or files.survey(), sl.smail(bins=3))
    return folder / "data.fits"


def shearlike(*words):
    result = CliRunner().invoke(app, list(map(str, words)))
    return result.output + str(result.exception or "")


def same_bits(first, second):
    return np.asarray(first, float).tobytes() == np.asarray(second, float).tobytes()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Where keys go by default."""
    monkeypatch.setattr("platformdirs.user_data_path", lambda name: tmp_path / "home" / name)
    return tmp_path / "home"


def test_s8_of_kids1000_moves_by_the_hidden_amount_and_chi2_stays(surveys, tmp_path):
    name, source, sigma = "pipelines/kids1000.ini", surveys / "kids1000/xipm.fits", 0.018
    before, shift, out = refitted(name), -3 * sigma, tmp_path / "blinded.fits"
    blind(before.analysis, out, same_shift_as=key_with(tmp_path, shift))
    after = refitted(name, source, out)
    assert after.s8 - before.s8 == pytest.approx(shift, abs=0.1 * sigma)
    assert after.chi2 == pytest.approx(before.chi2, abs=1)


@pytest.mark.parametrize("sigmas", [-3, -1.5, 3])
def test_the_mean_of_s8_follows_the_shift_as_its_peak_does(tmp_path, sigmas):
    """The posterior of this model is integrated on a grid. Moving S8 alone would miss."""
    x, noise = np.linspace(-1, 1, 6), 0.13
    priors = {"S_8": (0.45, 0.8, 1.15), "tilt": (-0.6, 0.6), "feedback": (-1, 1)}

    def theory(S_8, tilt, feedback):
        return (S_8 / 0.8) ** 2.5 * (1 + tilt * x + 1.8 * tilt**2 + 0.14 * feedback * x**2)

    def mean_and_width(values):
        axes = [np.linspace(prior[0], prior[-1], 61) for prior in priors.values()]
        grid = np.meshgrid(*((axis[1:] + axis[:-1]) / 2 for axis in axes))
        chi2 = np.sum((theory(*(axis[..., None] for axis in grid)) - values) ** 2, axis=-1)
        weights = np.exp(-chi2 / noise**2 / 2)
        mean = np.average(grid[0], weights=weights)
        return mean, np.average((grid[0] - mean) ** 2, weights=weights) ** 0.5

    def analysis(values):
        data = sl.Measurement(sl.Layout.unlabelled(6), values, noise**2 * np.eye(6))
        return sl.Analysis(theory, data, priors)

    values, source, out = theory(0.8, 0, 0), tmp_path / "data.txt", tmp_path / "out.txt"
    mean, width = mean_and_width(values)
    np.savetxt(source, values)
    shift = sigmas * 0.022  # the error of S8 by the Fisher matrix
    blind(analysis(values), out, data_file=source, same_shift_as=key_with(tmp_path, shift))
    blinded = sl.read_data(out).values
    assert mean_and_width(blinded)[0] - mean == pytest.approx(shift, abs=0.05 * width)
    assert least_squares_fit(analysis(blinded))[0] - 0.8 == pytest.approx(shift, abs=0.05 * width)
    if sigmas == -3:
        assert abs(mean_and_width(theory(0.8 + shift, 0, 0))[0] - mean - shift) > 0.12 * width


def test_a_function_whose_parameters_do_not_give_s8_is_refused(tmp_path):
    np.savetxt(tmp_path / "data.txt", values := np.array([0.8, 1.6]))
    data = sl.Measurement(sl.Layout.unlabelled(2), values, np.eye(2) / 100)
    analysis = sl.Analysis(lambda sigma_8: [sigma_8, 2 * sigma_8], data, {"sigma_8": (0.5, 1.1)})
    with pytest.raises(sl.InputError, match="both sigma_8 and omega_m"):
        blind(analysis, tmp_path / "out.txt", data_file=tmp_path / "data.txt")


@pytest.mark.parametrize(
    "amplitude",
    [
        "sigma_8 = 0.4 0.8 1.3",
        "A_s = 0.5e-9 2e-9 6e-9",
        "log1e10As = 2 3 4",
        "sigma_8 = 0.5 0.6 0.7",  # the best fit is at this prior's limit
    ],
)
@pytest.mark.parametrize("shift", [-0.04, 0.04])
def test_a_derived_s8_moves_likewise(tmp_path, amplitude, shift):
    source = twopoint(tmp_path, files.survey(noisy=False))
    name, out = pipeline(tmp_path, source, amplitude=amplitude), tmp_path / "blinded.fits"
    blind(name, out, same_shift_as=key_with(tmp_path, shift))
    assert refitted(name, source, out).s8 - refitted(name).s8 == pytest.approx(shift, abs=0.002)


def test_noiseless_data_become_the_theory_at_the_shifted_s8_cut_points_included(tmp_path):
    """The shift leaves the prior here, which is no reason to change it or to say anything."""
    layout = files.survey().layout
    model = sl.ShearModel(sl.smail(bins=3), layout, sky="flat", backend="eisenstein_hu")
    data = replace(files.survey(), values=model(omega_m=0.3, S_8=0.8, **OTHERS))
    priors = {"omega_m": 0.3, "S_8": (0.7, 0.82), **OTHERS}
    analysis = sl.Analysis(model, data, priors, data_sets="xip", angle_range_xip=(10, 200))
    source, out = twopoint(tmp_path, data), tmp_path / "blinded.fits"
    blind(analysis, out, data_file=source, same_shift_as=key_with(tmp_path, 0.05))
    expected = model(omega_m=0.3, S_8=0.85, **OTHERS)
    np.testing.assert_allclose(sl.read_data(out).values, expected, rtol=1e-4)

    with pytest.raises(sl.InputError, match="Pass that as data_file"):
        blind(analysis, tmp_path / "other.fits")
    for other in (data.select(np.arange(60)[::-1]), replace(data, values=1.01 * data.values)):
        model = sl.ShearModel(sl.smail(bins=3), other.layout, sky="flat", backend="eisenstein_hu")
        with pytest.raises(sl.InputError, match="are not this file's, in its order"):
            blind(sl.Analysis(model, other, priors), tmp_path / "other.fits", data_file=source)


@pytest.mark.parametrize(
    ("ending", "cuts"),
    [
        (".fits", {"xip": (10, 100), "xim": (30, None), "cut_bins": 3}),
        (".sacc", {"data_sets": "xim", "cut_cross": True}),
        (".txt", {"xim": (30, None)}),
    ],
)
def test_an_analysis_of_cut_data_blinds_all_of_their_file(tmp_path, ending, cuts):
    def model(layout):
        return sl.ShearModel(sl.smail(bins=3), layout, sky="flat", backend="eisenstein_hu")

    uncut, fixed = model(files.survey().layout), {"omega_m": 0.3, "m2": 0.02, **OTHERS}
    data = replace(files.survey(), values=uncut(fixed, S_8=0.8))
    source, order, reading = tmp_path / f"data{ending}", np.arange(60), {}
    if ending == ".txt":
        _, order, options = as_table(tmp_path, data)
        reading = {"angle_unit": "deg", "columns": options.split()[5:]}
    else:
        (sl.write_sacc if ending == ".sacc" else sl.write_twopoint)(source, data)
    covariance = data.covariance[np.ix_(order, order)]
    cut = replace(sl.read_data(source, **reading), covariance=covariance).cut(**cuts)
    analysis = sl.Analysis(model(cut.layout), cut, fixed | {"S_8": (0.6, 1.0)}, cut_zeros=True)
    out, earlier = tmp_path / f"out{ending}", key_with(tmp_path, 0.05)
    key = blind(analysis, out, data_file=source, same_shift_as=earlier, **reading)
    np.testing.assert_allclose(sl.read_data(out).values, uncut(fixed, S_8=0.85)[order], rtol=1e-4)
    unblind(out, key, back := tmp_path / f"back{ending}")
    assert same_bits(sl.read_data(back).cut(**cuts).values, cut.values)
    with pytest.raises(sl.InputError, match="no use for 'largest'"):
        blind(analysis, tmp_path / f"other{ending}", data_file=source, largest=0.1)


def test_modes_beyond_a_cut_are_shifted_too(tmp_path):
    modes = np.tile(np.arange(1.0, 5), 3)
    bin1, bin2 = np.repeat([(1, 1), (1, 2), (2, 2)], 4, axis=0).T
    layout = sl.Layout.unlabelled(12).renamed(COSEBIS)
    layout = replace(layout, bin1=bin1, bin2=bin2, x=modes)
    options = {"theta_min": 2, "theta_max": 300, "backend": "eisenstein_hu"}
    uncut, fixed = sl.ShearModel(sl.smail(bins=2), layout, **options), OTHERS | {"omega_m": 0.3}
    theory = uncut(fixed, S_8=0.8)
    source = twopoint(tmp_path, sl.Measurement(layout, theory, np.diag(0.1 * theory) ** 2))
    cut = sl.read_data(source).cut(En=(1, 2))
    model = sl.ShearModel(sl.smail(bins=2), cut.layout, **options)
    analysis, out = sl.Analysis(model, cut, fixed | {"S_8": (0.6, 1.0)}), tmp_path / "out.fits"
    blind(analysis, out, data_file=source, same_shift_as=key_with(tmp_path, 0.05))
    np.testing.assert_allclose(sl.read_data(out).values, uncut(fixed, S_8=0.85), rtol=1e-4)


@pytest.mark.parametrize("is_cut_first", [False, True])
def test_pairs_of_lens_bins_that_are_not_fitted_are_shifted_too(tmp_path, is_cut_first):
    pairs = {GAMMA_T: ordered_pairs(2, 3), W_THETA: ((1, 1), (2, 2))}
    layout = lenses.layout_of(pairs, np.geomspace(5, 100, 3) * ARCMIN)
    options = {"bin_average": False, "backend": "eisenstein_hu", "non_limber": False}
    model = sl.ShearModel(lenses.SOURCES, layout, lenses=lenses.LENSES, **options)
    fixed = OTHERS | lenses.BIAS | {"omega_m": 0.3}
    theory = model(fixed, S_8=0.8)
    data = sl.Measurement(layout, theory, np.diag(0.05 * theory) ** 2)
    cuts = {"data_sets": "gammat", "cut_lens_bins": 1}
    priors, cut = fixed | {"S_8": (0.6, 1.1)}, data.cut(**cuts)
    if is_cut_first:
        of_cut = sl.ShearModel(lenses.SOURCES, cut.layout, lenses=lenses.LENSES, **options)
        analysis = sl.Analysis(of_cut, cut, priors)
    else:
        analysis = sl.Analysis(model, data, priors, **cuts)
    source, out, before = twopoint(tmp_path, data), tmp_path / "out.fits", analysis.theory([0.7])
    blind(analysis, out, data_file=source, same_shift_as=key_with(tmp_path, 0.05))
    np.testing.assert_allclose(sl.read_data(out).values, model(fixed, S_8=0.85), rtol=1e-4)
    assert same_bits(analysis.theory([0.7]), before)


def test_shifts_are_random_within_three_standard_deviations(tmp_path, monkeypatch):
    name, ranges = pipeline(tmp_path, twopoint(tmp_path)), []
    keys = [blind(name, tmp_path / f"{n}.fits", largest_shift=0.01) for n in range(2)]
    first, second = (read_key(key).shift for key in keys)
    assert first != second
    assert max(abs(first), abs(second)) <= 0.01

    monkeypatch.setattr("secrets.SystemRandom.uniform", lambda _, *ends: ranges.append(ends) or 0)
    blind(name, tmp_path / "default.fits")
    analysis = sl.Analysis.from_ini(name)
    precision = analysis.fisher(analysis.best_fit()) + np.diag(12 / np.ptp(analysis.limits, 1) ** 2)
    sigma = np.sqrt(np.linalg.inv(precision)[1, 1])
    assert ranges == [pytest.approx((-3 * sigma, 3 * sigma), rel=0.03)]


def test_an_earlier_key_gives_the_same_file_again(tmp_path):
    name = pipeline(tmp_path, twopoint(tmp_path))
    key = blind(name, tmp_path / "first.fits")
    assert blind(name, tmp_path / "second.fits", same_shift_as=key) != key
    assert (tmp_path / "first.fits").read_bytes() == (tmp_path / "second.fits").read_bytes()


def test_nothing_that_is_shown_or_written_depends_on_the_fit_or_the_shift(tmp_path, capfd, home):
    """Two surveys of different S8 get different shifts, with a module that prints all it sees."""
    noisy = """import ctypes, logging, os, sys, warnings
text = "S8 is %r" % block["cosmological_parameters", "s_8"]
print(text); print(text, file=sys.stderr); os.write(1, text.encode()); os.write(2, text.encode())
ctypes.CDLL(None).puts(text.encode()); warnings.warn(text); logging.getLogger().error(text)"""
    shown, headers = [], []
    for factor, shift in ((1.0, -0.03), (1.3, 0.05)):
        (folder := tmp_path / str(factor)).mkdir()
        source = twopoint(folder, replace(files.survey(), values=factor * files.survey().values))
        module = f"[noisy]\nfile = {foreign(folder, 'noisy', noisy)['file']}"
        name = pipeline(folder, source, module, modules="noisy")
        earlier, before = key_with(tmp_path, shift), set(folder.iterdir())
        blind(name, folder / "out.fits", key=home / f"{factor}.key", same_shift_as=earlier)
        blinding.ctypes.CDLL(None).fflush(None)
        shown.append("".join(capfd.readouterr()).replace(str(factor), ""))
        assert set(folder.iterdir()) - before - {folder / "__pycache__"} == {folder / "out.fits"}
        with fits.open(folder / "out.fits") as extensions:
            headers.append([str(extension.header) for extension in extensions])
    assert shown[0] == shown[1]
    assert "S8 is" not in shown[0]
    assert "Wrote 60 blinded points" in shown[0]
    assert headers[0] == headers[1]


def test_errors_quote_nothing_of_the_fit(tmp_path, home):
    failing = """s8 = block["cosmological_parameters", "s_8"]
if abs(s8 - 0.8) > 0.01: raise RuntimeError(f"S8 is {s8}")"""
    module = f"[failing]\nfile = {foreign(tmp_path, 'failing', failing)['file']}"
    louder = replace(files.survey(), values=1.2 * files.survey().values)
    name = pipeline(tmp_path, twopoint(tmp_path, louder), module, modules="failing")
    name.write_text(name.read_text().replace("[pipeline]", "[pipeline]\ndebug = T"))
    with pytest.raises(sl.InputError, match="they are not shown") as caught:
        blind(name, tmp_path / "out.fits")
    assert "S8 is" not in str(caught.value)
    assert caught.value.__context__ is caught.value.__cause__ is None

    (tmp_path / "data.fits").unlink()
    name = pipeline(tmp_path, twopoint(tmp_path, replace(louder, values=1e3 * louder.values)))
    with pytest.raises(
        sl.InputError, match=r"data.fits: no model.* about \(hidden\) times"
    ) as caught:
        blind(name, tmp_path / "out.fits")
    assert not re.search(r"\b\d", str(caught.value).partition("no model")[2])
    assert caught.value.__context__ is None
    assert not home.exists()
    assert not (tmp_path / "out.fits").exists()


def test_the_key_is_private_and_apart_and_nothing_is_ever_replaced(tmp_path, home, monkeypatch):
    source = twopoint(tmp_path)
    name, original, out = pipeline(tmp_path, source), source.read_bytes(), tmp_path / "new/b.fits"
    text = shearlike("blind", name, "--out", out)
    (key,) = home.rglob("*.key")
    assert f"The key is {key}" in text
    assert "data_file in [xi], data_file in [like]" in text
    assert (key.stat().st_mode & 0o777, key.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert list(out.parent.iterdir()) == [out]

    saved, other = key.read_bytes(), tmp_path / "other.fits"
    for words in (["--out", out], ["--out", source], ["--out", other, "--key", key]):
        assert "is never replaced" in shearlike("blind", name, *words)
    assert "both the data and the key" in shearlike("blind", name, "--out", other, "--key", other)
    assert "is never replaced" in shearlike("unblind", out, "--key", key, "--out", source)
    assert "cannot be written" in shearlike("blind", name, "--out", other, "--key", source / "key")
    assert not other.exists()
    assert (source.read_bytes(), key.read_bytes()) == (original, saved)

    def full_disk(*_):
        assert len(list(home.rglob("*.key"))) == 2  # the key comes first
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(fits.HDUList, "writeto", full_disk)
    assert "No space left" in shearlike("blind", name, "--out", other)
    assert list(home.rglob("*.key")) == [key]


@pytest.mark.parametrize(
    ("changes", "words", "message"),
    [
        ({"amplitude": "S_8 = 0.8"}, [], "Give S_8, sigma_8 or A_s a range"),
        ({"like": "mocks_file = mocks.npy\nuse_mock = 1"}, [], "Remove use_mock"),
        ({}, ["--largest-shift", 3], "not a number of standard deviations"),
        ({}, ["--largest-shift", "nan"], "must be above 0"),
        ({}, ["--same-shift-as", "README.md"], "it is not a key"),
        ({}, ["--like", "xi"], "choose one of its likelihoods"),
        ({}, ["--out", "blinded.txt"], "ends in .fits"),
    ],
)
def test_what_cannot_be_blinded_is_refused(tmp_path, home, changes, words, message):
    name = pipeline(tmp_path, twopoint(tmp_path), **changes)
    assert message in shearlike("blind", name, "--out", tmp_path / "out.fits", *words)
    assert not home.exists()


def test_unblinding_is_exact_even_after_cuts_and_needs_the_right_key(tmp_path):
    source, out, data = twopoint(tmp_path), tmp_path / "blinded.fits", files.survey()
    name = pipeline(tmp_path, source)
    key, wrong = blind(name, out), blind(name, tmp_path / "other.fits")
    assert "blinded already" in shearlike("blind", pipeline(tmp_path, out), "--out", "again.fits")
    back = tmp_path / "back.fits"
    assert "is not its key" in shearlike("unblind", out, "--key", wrong, "--out", back)
    assert "not marked as blinded" in shearlike("unblind", source, "--key", key, "--out", back)
    assert f"{read_key(key).shift:+.4f}" in shearlike("unblind", out, "--key", key, "--out", back)
    assert same_bits(sl.read_data(back).values, data.values)
    assert not sl.read_data(back).blinded

    rows = np.random.default_rng(0).permutation(60)[:40]
    sl.write_sacc(tmp_path / "cut.sacc", sl.read_data(out).select(rows))
    unblind(tmp_path / "cut.sacc", key, tmp_path / "cut_back.sacc")
    assert same_bits(sl.read_data(tmp_path / "cut_back.sacc").values, data.values[rows])


def test_a_key_of_version_1_opens_and_a_newer_one_is_refused(tmp_path):
    stored = ROOT / "tests/stored/blinding_v1.key"
    blinded = sl.Measurement(files.survey().layout[:2], [1.25e-5, 3.5e-6], blinded=True)
    sl.write_twopoint(tmp_path / "blinded.fits", blinded)
    assert unblind(tmp_path / "blinded.fits", stored, tmp_path / "back.fits") == 0.03125
    assert sl.read_data(tmp_path / "back.fits").values.tolist() == [1e-5, 3e-6]
    np.savez(tmp_path / "newer.npz", **dict(np.load(stored)) | {"version": 2})
    with pytest.raises(sl.InputError, match="Upgrade shearlike"):
        read_key(tmp_path / "newer.npz")
    (tmp_path / "cut.key").write_bytes(stored.read_bytes()[:-30])
    with pytest.raises(sl.InputError, match="damaged"):
        read_key(tmp_path / "cut.key")


def with_secrets(path):
    """Repeat the values wherever the format has room for extras."""
    if path.suffix == ".fits":
        with fits.open(path, mode="update") as extensions:
            table = extensions["xip"]
            extra = [fits.Column(n, "D", array=table.data["VALUE"]) for n in ("SECRET", "ERR")]
            pairs = fits.Column("NPAIRS", "D", array=np.arange(30.0))
            columns = table.columns + fits.ColDefs([*extra, pairs])
            extensions["xip"] = fits.BinTableHDU.from_columns(columns, table.header)
            extensions["xip"].header["QUANT1"] = "G+R", "SECRET"
            extensions[0].header["HISTORY"] = extensions["COVMAT"].header["S8"] = "SECRET"
            extensions.append(fits.ImageHDU(table.data["VALUE"], name="SECRET"))
        return
    content = (sacc.Sacc.load_hdf5 if path.suffix == ".hdf5" else sacc.Sacc.load_fits)(str(path))
    content.metadata["SECRET"] = 0.8
    for point in content.data:
        point.tags |= {"SECRET": point.value, "npair": 7}
    (content.save_hdf5 if path.suffix == ".hdf5" else content.save_fits)(str(path), overwrite=True)


@pytest.mark.parametrize("ending", [".fits", ".sacc", ".hdf5"])
def test_the_same_pipeline_runs_after_unpredicted_points_are_dropped(tmp_path, capsys, ending):
    """Its cuts name dropped points, and its unlabelled covariance has rows for them."""
    data, source, out = files.three_by_two(), tmp_path / f"data{ending}", tmp_path / f"b{ending}"
    write = sl.write_twopoint if ending == ".fits" else sl.write_sacc
    write(source, data, sl.smail(bins=3), lenses=sl.smail(bins=2))
    with_secrets(source)
    np.save(tmp_path / "covariance.npy", data.covariance)
    cuts = f"""data_sets = xip
angle_range_xip = 4 200
angle_range_gammat_1_2 = 10 100
cut_wtheta = 1,1
covariance_file = {tmp_path}/covariance.npy"""
    narrower = "theta_edges = " + " ".join(map(str, files.EDGES[1:]))
    name = pipeline(tmp_path, source, cuts)
    name.write_text(name.read_text().replace(f"data_file = {source}\nsky", f"{narrower}\nsky"))
    key = blind(name, out)
    text = capsys.readouterr().out
    assert "Dropped 30 of the 30 points of gammat" in text
    assert "Dropped 6 of the 30 points of xim" in text
    assert re.search("Not copied.*SECRET", text)
    assert b"SECRET" not in out.read_bytes()
    assert (b"NPAIRS" if ending == ".fits" else b"npair") in out.read_bytes()

    expected, blinded = data.cut(data_sets="xip xim", xip=(4, 200), xim=(4, 200)), sl.read_data(out)
    assert blinded.blinded
    assert blinded.layout.same_as(expected.layout)
    np.testing.assert_allclose(blinded.layout.lower, expected.layout.lower)
    assert same_bits(blinded.covariance, expected.covariance)
    assert np.all(blinded.values != expected.values)
    for sample in ("source", "lens"):
        assert same_bits(*(sl.read_nz(path, sample=sample).n for path in (source, out)))

    unblind(out, key, back := tmp_path / f"back{ending}")
    assert same_bits(sl.read_data(back).values, expected.values)
    fitted = sl.Analysis.from_ini(name).data
    for path in (out, back):
        again = sl.Analysis.from_ini(name, {"like": {"data_file": path}}).data
        assert same_bits(again.covariance, fitted.covariance)
        assert capsys.readouterr().out.count("are blinded") == (path == out)


def test_placeholders_do_not_give_the_shift_away(tmp_path):
    values = files.survey().values.copy()
    values[[0, 5]] = 0, np.nan
    source = twopoint(tmp_path, replace(files.survey(), values=values))
    key = blind(pipeline(tmp_path, source, "angle_range_xip = 4 200"), tmp_path / "out.fits")
    blinded = sl.read_data(tmp_path / "out.fits").values
    assert (len(blinded), blinded[0]) == (59, 0)
    unblind(tmp_path / "out.fits", key, tmp_path / "back.fits")
    assert same_bits(sl.read_data(tmp_path / "back.fits").values, np.delete(values, 5))


def test_a_second_survey_in_the_file_is_dropped_but_b_modes_stay(tmp_path):
    source = twopoint(tmp_path)
    with fits.open(source, mode="append") as extensions:
        for name, quantity in (("xip_other", "G+R"), ("shear_cl_bb", "GBF")):
            extensions.append(table := extensions["xip"].copy())
            table.header.update(EXTNAME=name, QUANT1=quantity, QUANT2=quantity)
    chosen = "data_sets = xip xim"
    blind(pipeline(tmp_path, source, chosen, xi=chosen), tmp_path / "out.fits")
    blinded = sl.read_data(tmp_path / "out.fits")
    assert list(blinded.layout.kinds) == ["xip", "xim", "shear_cl_bb"]
    assert same_bits(blinded.values[60:], files.survey().values[:30])


def test_likelihoods_of_one_file_are_blinded_together_and_others_are_named(tmp_path):
    source, copy = twopoint(tmp_path), tmp_path / "copy.fits"
    copy.write_bytes(source.read_bytes())
    second = "data_sets = xip\n[minus]\nfile = modules/shearlike_like.py\nlike_name = minus\n"
    second += "data_sets = xim\ndata_file = "
    name = pipeline(tmp_path, source, f"{second}{source}", modules="minus")
    blind(name, tmp_path / "both.fits", same_shift_as=(key := key_with(tmp_path, 0.04)))
    assert np.all(sl.read_data(tmp_path / "both.fits").values > files.survey().values)

    command = ["blind", pipeline(tmp_path, source, f"{second}{copy}", modules="minus"), "--out"]
    assert "minus, like, with --like" in shearlike(*command, tmp_path / "one.fits")
    text = shearlike(*command, tmp_path / "one.fits", "--like", "minus", "--same-shift-as", key)
    assert "The data of [like] are in another file" in text
    both, one = (sl.read_data(tmp_path / f"{n}.fits").values for n in ("both", "one"))
    np.testing.assert_allclose(one, both, rtol=1e-8)


def as_table(folder, data):
    """With no header, in degrees, and with ξ+ and ξ− interleaved."""
    layout, order = data.layout, np.arange(60).reshape(2, 30).T.ravel()
    angles = np.degrees([layout.lower, layout.x, layout.upper])
    columns = [layout.statistic == "xim", layout.bin1, layout.bin2, *angles, data.values]
    np.savetxt(folder / "data.txt", np.transpose(columns)[order])
    names = "statistic bin1 bin2 angle_min angle angle_max value"
    return folder / "data.txt", order, f"angle_unit = deg\ncolumns = {names}\n"


def as_treecorr(folder, data):
    settings = (
        "## {'coords': 'flat', 'sep_units': 'arcmin', 'min_sep': 2, 'max_sep': 200, 'nbins': 5}"
    )
    for i, j in set(data.layout.pairs()):
        rows = (data.layout.bin1 == i) & (data.layout.bin2 == j)
        columns = [data.layout.scales()[rows][:5], *data.values[rows].reshape(2, 5), range(1, 6)]
        header = f"{settings}\n# r_nom xip xim weight"
        np.savetxt(folder / f"xi_{i}_{j}.txt", np.transpose(columns), header=header, comments="")
    return folder / "xi_{i}_{j}.txt", np.arange(60), ""


def as_cosmolike(folder, data):
    np.savetxt(folder / "vector", np.transpose([range(60), data.values]))
    np.savetxt(folder / "mask", np.transpose([range(60), np.arange(60) != 30]))
    keys = "source_ntomo = 3\nn_theta = 5\ntheta_min_arcmin = 2\ntheta_max_arcmin = 200\n"
    (folder / "data.dataset").write_text(f"data_file = vector\nmask_file = mask\n{keys}")
    return folder / "data.dataset", np.arange(60), ""


@pytest.mark.parametrize("written", [as_table, as_treecorr, as_cosmolike])
def test_other_formats_get_the_same_shift_in_their_own_order(tmp_path, written):
    data, earlier = files.survey(), key_with(tmp_path, 0.04)
    blind(pipeline(tmp_path, twopoint(tmp_path)), tmp_path / "b.fits", same_shift_as=earlier)
    source, order, options = written(tmp_path, data)
    np.save(tmp_path / "covariance.npy", data.covariance[np.ix_(order, order)])
    like = f"{options}covariance_file = {tmp_path}/covariance.npy\ncovariance_order = data"
    name, out = pipeline(tmp_path, source, like, xi=options), tmp_path / f"new/b{source.suffix}"
    key = blind(name, out, same_shift_as=earlier)
    shift = sl.read_data(out).values - data.values[order]
    expected = sl.read_data(tmp_path / "b.fits").values - data.values
    np.testing.assert_allclose(shift, expected[order], rtol=0.05)

    before = sl.Analysis.from_ini(name).data
    after = sl.Analysis.from_ini(pipeline(tmp_path, out, like, xi=options)).data
    assert after.blinded
    assert after.layout.same_as(before.layout)
    assert same_bits(after.covariance, before.covariance)
    np.testing.assert_equal(after.weights, before.weights)
    unblind(out, key, back := tmp_path / f"back{source.suffix}")
    restored = sl.Analysis.from_ini(pipeline(tmp_path, back, like, xi=options)).data
    assert same_bits(restored.values, before.values)
    assert not restored.blinded


def test_a_table_keeps_bare_vectors_and_the_conventions_of_spectra(tmp_path):
    modes = sl.Layout.unlabelled(3)
    ranged = replace(modes.renamed(COSEBIS), angular_ranges={"En": AngularRange(2, 300, 0)})
    for layout in (modes, ranged, replace(modes.renamed(SHEAR_CL), spin_factor=True)):
        data = sl.Measurement(layout, [0.1, 1 / 3, -2e-9], blinded=True)
        write_copied_table(tmp_path / "table.txt", data, Origin(), "arcmin")
        found = sl.read_data(tmp_path / "table.txt")
        assert same_bits(found.values, data.values)
        for name in ("kinds", "spin_factor", "angular_ranges"):
            assert getattr(found.layout, name) == getattr(layout, name)


def test_a_published_file_keeps_its_surveys_choice_of_bin_average(surveys, tmp_path):
    source, out = surveys / "kids1000/xipm.fits", tmp_path / "blinded.fits"
    values = sl.read_data(source).values
    origin = Origin(bin_average=published_bin_average(source))
    write_copy(source, out, Stored(values + 1e-6, True, origin), np.ones(len(values), bool))
    assert XiStage(XiOptions.parse({"data_file": str(out)}), "xi").angles["plus"].edges is not None
    assert len(TwoPointFile.from_fits(str(out)).covmat) == len(values)


def test_a_new_covariance_leaves_the_data_blinded(tmp_path):
    key = blind(pipeline(tmp_path, twopoint(tmp_path)), tmp_path / "blinded.fits")
    survey = "[survey]\narea = 500\ndensity = 3\nshape_noise = 0.29"
    name, out = pipeline(tmp_path, tmp_path / "blinded.fits", survey), tmp_path / "new.fits"
    assert "Wrote" in shearlike("covariance", name, "--out", out, "--term", "noise")
    assert sl.read_data(out).blinded
    unblind(out, key, tmp_path / "back.fits")
    assert same_bits(sl.read_data(tmp_path / "back.fits").values, files.survey().values)
