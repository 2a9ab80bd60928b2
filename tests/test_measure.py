"""`shearlike measure` on catalogues as they come, and errors that are the user's to fix."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from astropy.io import fits
from typer.testing import CliRunner

from shearlike.cli.main import app
from shearlike.errors import InputError
from shearlike.formats.catalogues import read_columns
from shearlike.formats.mocks import read_mocks
from shearlike.jobs.locks import sole_writer
from shearlike.mocks.catalogues import Catalogues

NAMES = ["ra", "dec", "e1", "e2"]


def catalogue(seed=0, count=300, *, signal=0.02, noise=0.01):
    """Galaxies on 4 deg², in an E-mode shear field with TreeCorr's axes: x west and y north."""
    random = np.random.default_rng(seed)
    x, y = random.uniform(-1, 1, (2, count))
    k = np.exp(random.uniform(np.log(3), np.log(60), 200))
    direction, phase = random.uniform(0, 2 * np.pi, (2, 200))
    waves = np.cos(k * (np.outer(x, np.cos(direction)) + np.outer(y, np.sin(direction))) + phase)
    shear = signal / 10 * waves @ np.exp(2j * direction)
    e1, e2 = np.array([shear.real, shear.imag]) + random.normal(0, noise, (2, count))
    return np.rec.fromarrays([10 - x, y, e1, e2], names=NAMES)


def saved(path, table):
    fits.writeto(path, table, overwrite=True)
    return path


def measure(paths, out, *more, theta=(3, 40, 4)):
    words = ["measure", *paths, "--out", out, "--theta", *theta, "--shear", "e1", "e2", *more]
    result = CliRunner().invoke(app, [*map(str, words), "--workers", "1"], catch_exceptions=False)
    return result.exit_code, result.output


@pytest.fixture
def measured(monkeypatch):
    """The names of the catalogues that are measured, in turn."""
    names, task = [], Catalogues.task

    def counting(self):
        return lambda number: names.append(self.paths[number].stem) or task(self)(number)

    monkeypatch.setattr(Catalogues, "task", counting)
    return names


@pytest.fixture
def interrupted(tmp_path):
    """Three catalogues, of which the last is faulty, and the output of a run that met it."""
    paths = [saved(tmp_path / f"{name}.fits", catalogue(n)) for n, name in enumerate("bde")]
    faulty = catalogue(2)
    faulty["e1"][7] = -99
    saved(paths[2], faulty)
    code, printed = measure(paths, tmp_path / "xi.npz")
    assert (code, "e1 is -99 in row 8" in printed) == (1, True)
    saved(paths[2], catalogue(2))
    return paths, tmp_path / "xi.npz"


def test_a_repaired_or_added_catalogue_is_the_only_one_measured(interrupted, measured, tmp_path):
    paths, out = interrupted
    for seed, name in enumerate("ac", start=3):
        paths = sorted([*paths, saved(tmp_path / f"{name}.fits", catalogue(seed))])
        assert measure(paths, out)[0] == 0
    assert measured == ["a", "e", "c"] and not list(tmp_path.glob("*.parts"))
    assert measure(paths, tmp_path / "at_once.npz")[0] == 0
    resumed, at_once = read_mocks(out), read_mocks(tmp_path / "at_once.npz")
    np.testing.assert_array_equal(resumed.mocks, at_once.mocks)
    np.testing.assert_allclose(resumed.weights, at_once.weights, rtol=1e-12)
    assert list(resumed.names) == list(map(str, paths))


def test_a_stale_measurement_is_never_used(interrupted, measured):
    paths, out = interrupted
    saved(paths[0], catalogue(9, 400))
    assert measure(paths, out)[0] == 0 and measured == ["b", "e"]
    finished = out.read_bytes()
    for listed, message in [(paths[1:], "no longer listed"), ([*paths, paths[0]], "List it once")]:
        code, printed = measure(listed, out)
        assert (code, message in printed, out.read_bytes()) == (1, True, finished)


@pytest.mark.parametrize(("name", "length"), [("*.npy", 0), ("*.npy", 150), ("settings.json", 0)])
def test_a_damaged_part_is_named(interrupted, name, length):
    paths, out = interrupted
    os.truncate(damaged := next(out.parent.glob(f"*.parts/{name}")), length)
    code, printed = measure(paths, out)
    assert (code, f"{damaged} is damaged" in printed) == (1, True)


def test_a_full_disk_is_named_and_loses_nothing(interrupted, measured, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        code, printed = measure(*interrupted)
    assert (code, "xi.npz.parts" in printed, "Free some space" in printed) == (1, True, True)
    assert measure(*interrupted)[0] == 0 and measured == ["e", "e"]


def test_an_output_that_cannot_be_written_is_refused_before_any_work(interrupted, measured):
    paths, out = interrupted
    code, printed = measure(paths, paths[0] / "xi.npz")
    assert (code, "not a folder that can be written to" in printed) == (1, True)
    with sole_writer(out):
        code, printed = measure(paths, out)
    assert (code, "another run is writing" in printed, measured) == (1, True, [])


@pytest.mark.parametrize("reversed_g2", [False, True])
@pytest.mark.parametrize("flipped", [False, True])
def test_a_reversed_g2_is_reported(tmp_path, reversed_g2, flipped):
    table = catalogue(count=2000)
    table["e2"] *= (-1) ** reversed_g2
    path = saved(tmp_path / "cat.fits", table)
    code, printed = measure([path], tmp_path / "xi.npz", *["--flip-g2"] * flipped)
    advice = f"again {'without' if flipped else 'with'} --flip-g2"
    assert (code, advice in printed) == (0, reversed_g2 != flipped)


@pytest.mark.parametrize("seed", range(12))
def test_noise_and_small_angles_raise_no_alarm(tmp_path, seed):
    table = catalogue(seed, 1000, signal=0.02 * (seed % 3), noise=0.3 if seed % 2 else 0.001)
    theta = (0.5, 2, 2) if seed % 4 < 2 else (3, 40, 4)
    code, printed = measure([saved(tmp_path / "c.fits", table)], tmp_path / "xi.npz", theta=theta)
    assert (code, "--flip-g2" in printed) == (0, False)


def second_table(path, table):
    notes = fits.BinTableHDU(np.rec.fromarrays([["header cards"]], names="note"), name="HEAD")
    fits.HDUList([fits.PrimaryHDU(), notes, fits.BinTableHDU(table, name="OBJECTS")]).writeto(path)


def records(path, table):
    with h5py.File(path, "w") as file:
        file["deep/shear"], file["notes"] = table, [1, 2]


def arrays(path, table):
    with h5py.File(path, "w") as file:
        file.update({f"shear/{name.upper()}": table[name] for name in NAMES})


def spaces(path, table):
    rows = (",".join([*map(repr, row.tolist()), "KiDS North"]) for row in table)
    path.write_text("\n".join([",".join([*NAMES, "field"]), *rows]))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("c.fits", second_table),
        ("c.fits.gz", second_table),
        ("ldac.cat", second_table),
        ("c.hdf5", records),
        ("c.h5", arrays),
        ("c.csv", spaces),
    ],
)
def test_every_container_gives_the_same_columns(tmp_path, name, write):
    write(path := tmp_path / name, table := catalogue(count=20))
    columns = read_columns(path, NAMES)
    assert all(np.array_equal(columns[name], table[name]) for name in NAMES)
    with pytest.raises(InputError, match=f"{name}.*no column 'decl'.*Did you mean"):
        read_columns(path, ["ra", "decl"])


def test_two_suitable_tables_need_a_choice(tmp_path):
    tables = [fits.BinTableHDU(catalogue(n), name=name) for n, name in enumerate(["N", "S"])]
    fits.HDUList([fits.PrimaryHDU(), *tables]).writeto(path := tmp_path / "c.fits")
    code, printed = measure([path], tmp_path / "xi.npz")
    assert (code, "1 N, 2 S. Choose one with --table" in printed) == (1, True)
    assert measure([path], tmp_path / "xi.npz", "--table", "S")[0] == 0
    for choice in ("s", "2"):
        assert np.array_equal(read_columns(path, ["e1"], table=choice)["e1"], catalogue(1)["e1"])


@pytest.mark.parametrize(("name", "write"), [("c.fits", second_table), ("c.h5", arrays)])
@pytest.mark.filterwarnings("ignore:.*truncated")
def test_a_catalogue_that_was_cut_short_is_refused(tmp_path, name, write):
    write(path := tmp_path / name, catalogue())
    os.truncate(path, path.stat().st_size - 5000)
    with pytest.raises(InputError, match=f"{name}.*complete"):
        read_columns(path, NAMES)


def test_a_command_that_cannot_write_prints_no_traceback(tmp_path):
    (blocked := tmp_path / "xi.npz.parts").write_text("mine")
    command = [Path(sys.executable).parent / "shearlike", "measure", "--shear", "e1", "e2"]
    command += [saved(tmp_path / "c.fits", catalogue()), "--theta", "3", "40", "4"]
    ended = subprocess.run([*command, "--out", tmp_path / "xi.npz"], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (1, f"{blocked}: File exists. Check the path.\n")


def lensed_survey(folder, sign=1):
    """Flat catalogues whose sources are sheared tangentially around clustered lenses."""
    random = np.random.default_rng(5)

    def points(count):
        return random.uniform(-1, 1, count) + 1j * random.uniform(-1, 1, count)

    def table(name, at, **more):
        more |= {"ra": at.real, "dec": at.imag, "w": random.uniform(0.5, 2, len(at))}
        more["z"] = np.resize([0.25, 0.75], len(at))
        made = np.rec.fromarrays(list(more.values()), names=list(more))
        saved(folder / name, made)
        return made

    lenses, sources = np.repeat(points(10), 6) + 0.15 * points(60), points(400)
    offsets = sources[:, None] - lenses
    shear = -sign * 1e-3 * np.sum(offsets / offsets.conj() / (0.05 + np.abs(offsets)), axis=1)
    sources = table("sim.fits", sources, e1=shear.real, e2=shear.imag)
    return sources, table("sim_lens.fits", lenses), table("randoms.fits", points(500))


def lens_options(folder):
    names = ["--lenses", folder / "{stem}_lens.fits", "--randoms", folder / "randoms.fits"]
    return [*names, "--lens-tomography", "z", "--lens-edges", "0,0.5,1", "--flat", "--bin-slop", 0]


@pytest.mark.parametrize("binned_randoms", [False, True])
def test_gamma_t_and_w_equal_sums_over_pairs(tmp_path, binned_randoms):
    sources, lenses, randoms = lensed_survey(tmp_path)
    more = ["--weight", "w", "--lens-weight", "w", "--random-weight", "w", "--tomography", "z"]
    more += ["--edges", "0,0.5,1", *(["--random-tomography", "z"] * binned_randoms)]
    out, edges = tmp_path / "out.npz", np.geomspace(6, 40, 4) / 60
    code, printed = measure(
        [tmp_path / "sim.fits"], out, *lens_options(tmp_path), *more, theta=(6, 40, 3)
    )
    assert (code, "WARNING" in printed) == (0, False)

    def pairs(first, second, *, shear=False):
        offsets = second.ra + 1j * second.dec - (first.ra + 1j * first.dec)[:, None]
        weights = np.outer(first.w, second.w)
        total = np.histogram(np.abs(offsets), edges, weights=weights)[0]
        if not shear:
            return total / weights.sum()
        tangential = -((second.e1 + 1j * second.e2) * np.exp(-2j * np.angle(offsets))).real
        return np.histogram(np.abs(offsets), edges, weights=weights * tangential)[0] / total

    s, d = ([own[::2], own[1::2]] for own in (sources, lenses))
    r = [randoms[::2], randoms[1::2]] if binned_randoms else [randoms] * 2
    gamma_t = [
        pairs(d[i], s[j], shear=True) - pairs(r[i], s[j], shear=True) for i, j in np.ndindex(2, 2)
    ]
    w = [
        1 + (pairs(d[i], d[j]) - pairs(d[i], r[j]) - pairs(r[i], d[j])) / pairs(r[i], r[j])
        for i, j in [(0, 0), (0, 1), (1, 1)]
    ]
    ensemble = read_mocks(out)
    for name, expected in (("gammat", gamma_t), ("wtheta", w)):
        ours = ensemble.mocks[0, ensemble.layout.statistic == name]
        np.testing.assert_allclose(ours, np.ravel(expected), atol=1e-3 * np.abs(expected).max())


def test_lenses_are_checked_for_their_sign_their_pairing_and_changes(tmp_path):
    sources, lenses, _ = lensed_survey(tmp_path, sign=-1)
    paths, out, options = [tmp_path / "sim.fits"], tmp_path / "out.npz", lens_options(tmp_path)
    assert "gamma_t is negative" in measure(paths, out, *options)[1]
    saved(tmp_path / "sim_lens.fits", lenses[:50])
    assert "has changed" in measure(paths, out, *options)[1]
    assert "need both" in measure(paths, out, *options[2:])[1]
    paths.append(saved(tmp_path / "other.fits", sources))
    assert "other_lens.fits: there is no such file" in measure(paths, out, *options)[1]
    options[1] = tmp_path / "sim_lens.fits"
    assert "would share the lenses" in measure(paths, out, *options)[1]
