"""Ensembles that users bring, and fitting an ensemble to an analysis."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sacc
import treecorr

from shearlike.errors import InputError
from shearlike.formats.data import read_data
from shearlike.formats.ensemble_file import write_ensemble
from shearlike.formats.mocks import read_mocks
from shearlike.likelihood.covariance import Covariance
from shearlike.likelihood.model import Likelihood
from shearlike.vectors.angles import Angles
from shearlike.vectors.ensemble import Ensemble
from shearlike.vectors.layout import Layout
from shearlike.vectors.measurement import Measurement
from support import files

DATA, MOCKS = files.survey(), files.mocks(12)
LAYOUT = DATA.layout
RESIDUAL = DATA.values - files.survey(noisy=False).values


def as_twopoint(folder, n, values):
    order = np.random.default_rng(n).permutation(len(values))
    files.written(folder, Measurement(LAYOUT[order], values[order]), f"mock{n}.fits")


def as_sacc(folder, n, values, suffix="sacc"):
    content = sacc.Sacc()
    for number in (2, 0, 1):
        content.add_tracer("NZ", f"src_{number}", np.arange(3.0), np.ones(3))
    for row, value in enumerate(values):
        kind = {"xip": "galaxy_shear_xi_plus", "xim": "galaxy_shear_xi_minus"}[
            LAYOUT.statistic[row]
        ]
        tracers = f"src_{LAYOUT.bin2[row] - 1}", f"src_{LAYOUT.bin1[row] - 1}"
        content.add_data_point(
            kind, tracers, value, theta=LAYOUT.scales()[row] * (1.05 + 0.001 * n + 1e-4 * row)
        )
    (content.save_hdf5 if suffix == "hdf5" else content.save_fits)(
        str(folder / f"mock{n}.{suffix}")
    )


def as_treecorr(folder, n, values):
    """Two fine bins in each of the data's, with three times the weight in the second."""
    plus, minus = values.reshape(2, 6, 5)
    for pair, (i, j) in enumerate(zip(*np.triu_indices(3), strict=True)):
        table = treecorr.GGCorrelation(min_sep=2 / 60, max_sep=200 / 60, nbins=10, sep_units="deg")
        table.xip[:], table.xim[:] = (
            np.outer(own[pair], [1.3, 0.9]).ravel() for own in (plus, minus)
        )
        table.weight[:], table.coords, table.metric = [1, 3] * 5, "flat", "Euclidean"
        table.write(str(folder / f"mock{n}_{i}{j}.txt"), precision=10)


WRITERS = {
    "mock*.fits": as_twopoint,
    "mock*.sacc": as_sacc,
    "mock*.hdf5": lambda *arguments: as_sacc(*arguments, suffix="hdf5"),
    "mock*_{i}{j}.txt": as_treecorr,
    "mock*.dat": lambda folder, n, values: np.savetxt(folder / f"mock{n}.dat", values),
}


def series(folder, pattern, mocks=MOCKS):
    for n, values in enumerate(mocks, start=1):
        WRITERS[pattern](folder, n, values)
    return str(folder / pattern)


@pytest.mark.parametrize("pattern", WRITERS)
def test_a_series_in_any_format_meets_the_data_by_label(tmp_path, pattern):
    ensemble = read_mocks(series(tmp_path, pattern)).on(LAYOUT)
    np.testing.assert_allclose(ensemble.mocks, MOCKS, rtol=1e-8)


def test_one_table_in_any_format(tmp_path):
    np.savez(tmp_path / "one.npz", MOCKS)
    np.savez(tmp_path / "named.npz", mocks=MOCKS, theta=np.ones(3))
    np.savetxt(tmp_path / "table.csv", MOCKS, delimiter=",")
    write_ensemble(tmp_path / "ours.npz", Ensemble(MOCKS[:, ::-1], LAYOUT[np.arange(60)[::-1]]))
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_mocks(path).on(LAYOUT).mocks, MOCKS)


@pytest.mark.parametrize(
    ("pattern", "harm", "message"),
    [
        (
            "mock*.fits",
            lambda f: (f / "mock10.fits").unlink(),
            r"realisation 10 is missing.*mock9\.fits",
        ),
        (
            "mock*_{i}{j}.txt",
            lambda f: (f / "mock3_01.txt").unlink(),
            r"bins \(0, 1\) is missing.*mock3_",
        ),
        (
            "mock*.fits",
            lambda f: as_twopoint(f, 13, MOCKS[1]),
            r"mock2\.fits and .*mock13\.fits are identical",
        ),
        ("mock*.sacc", lambda f: as_sacc(f, 13, MOCKS[0] * np.nan), r"not finite: .*mock13\.sacc"),
        (
            "mock*.fits",
            lambda f: files.written(f, files.survey(2), "mock13.fits"),
            r"mock13\.fits does not match",
        ),
        ("mock*.fits", lambda f: [path.unlink() for path in f.iterdir()], "no file matches"),
    ],
)
def test_faults_in_a_series_are_reported_by_name(tmp_path, pattern, harm, message):
    source = series(tmp_path, pattern)
    harm(tmp_path)
    with pytest.raises(InputError, match=message):
        read_mocks(source).on(LAYOUT)


def test_a_table_with_numbered_rows_and_columns(tmp_path):
    table = np.c_[np.arange(12), MOCKS[:, :3]]
    np.savetxt(tmp_path / "sorted.txt", table, header="mock p1 p2 p10")
    np.savetxt(tmp_path / "unsorted.txt", table, header="mock p1 p10 p2")
    np.testing.assert_array_equal(read_mocks(tmp_path / "sorted.txt").mocks, MOCKS[:, :3])
    with pytest.raises(InputError, match="out of order"):
        read_mocks(tmp_path / "unsorted.txt")


def test_a_repeated_bin_placeholder_is_refused(tmp_path):
    with pytest.raises(InputError, match="once each"):
        read_mocks(tmp_path / "mock*_{i}{i}.txt")


def test_gaps_can_be_allowed_through_the_module(tmp_path, capsys):
    source = series(tmp_path, "mock*.dat")
    (tmp_path / "mock4.dat").unlink()
    like = {"mocks_file": source, "allow_gaps": "T", "compression": "pca", "components": 3}
    files.fit(files.written(tmp_path), like=like)
    assert "N = 11 realisations" in capsys.readouterr().out


def test_mocks_in_other_bins_are_refused():
    other = Angles.log_spaced(2.5, 250, 5)
    with pytest.raises(
        InputError, match=r"xip \(1, 1\) at 3.17 arcmin, where the mocks have 5 bins"
    ):
        Ensemble(MOCKS, Layout.shear(3, plus=other, minus=other)).on(LAYOUT)


@pytest.mark.parametrize(("version", "mask"), [(1, None), (2, np.tri(3, 4) / 2)])
def test_an_ensemble_stored_in_each_format_opens_whole(version, mask):
    stored = read_mocks(Path(__file__).parent / "stored" / f"ensemble_version_{version}.npz")
    np.testing.assert_array_equal(stored.mask, mask)
    mocks = np.arange(27.0).reshape(3, 9)
    layout = Layout.shear(2, plus=Angles.bins([1, 4, 16]), minus=Angles.bins([4, 16]))
    assert stored.layout.same_as(layout) and stored.layout.kinds == layout.kinds
    np.testing.assert_allclose(
        [stored.layout.lower, stored.layout.upper], [layout.lower, layout.upper]
    )
    np.testing.assert_array_equal([stored.mocks, stored.noise_free], [mocks, mocks / 2])
    np.testing.assert_array_equal([stored.fiducial, stored.weights], [mocks[0] + 0.25, mocks[1]])
    assert (stored.area, stored.names) == (100, ["a.fits", "b.fits", "c.fits"])
    assert stored.cosmology == {"omega_m": 0.3}
    assert stored.settings == {"seed": 7, "density": [1.5, 2.5]}


def test_newer_and_damaged_ensemble_files_are_refused(tmp_path):
    write_ensemble(path := tmp_path / "ours.npz", Ensemble(MOCKS, LAYOUT))
    np.savez(tmp_path / "future.npz", **{**np.load(path), "version": 3})
    with pytest.raises(InputError, match="Upgrade"):
        read_mocks(tmp_path / "future.npz")
    np.savez(tmp_path / "masked.npz", **np.load(path), mask=np.ones(9))
    with pytest.raises(InputError, match=r"masked\.npz.*two-dimensional"):
        read_mocks(tmp_path / "masked.npz")
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match=r"ours\.npz.*complete"):
        read_mocks(path)


def test_kids_four_thousand_bins_merge_into_its_published_nine(surveys):
    source = str(surveys / "treecorr/kids1000_bin{i}_bin{j}.ascii")
    with pytest.raises(InputError, match="mocks_angle_unit"):
        read_mocks(source)
    published = read_data(surveys / "kids1000/xipm.fits")
    rows = published.layout.bin1 == 5
    merged = read_mocks(source, angle_unit="arcmin").relabelled(published.layout[rows]).mocks[0]
    # The published vector is also divided by (1 + m)², with m = 0.007 in this bin.
    gap = (merged / 1.007**2 - published.values[rows]) / np.sqrt(
        np.diag(published.covariance)[rows]
    )
    assert np.abs(gap).max() < 0.1


@pytest.fixture
def paths(tmp_path):
    return files.written(tmp_path), files.saved(tmp_path, files.mocks(300))


def chi2_under(covariance):
    return RESIDUAL @ np.linalg.solve(covariance, RESIDUAL)


def test_choice_of_covariance(paths, tmp_path):
    (data, mocks), estimated = paths, np.cov(files.mocks(300).T)
    extra = np.outer(DATA.values, DATA.values) * 0.01
    for options, covariance in [
        ({"covariance": "file", "density": "edgeworth"}, DATA.covariance),
        ({"extra_covariance": files.saved(tmp_path, extra, "extra.npy")}, estimated + extra),
        ({"mocks_area": 100, "survey_area": 150}, estimated / 1.5),
    ]:
        found = files.result(data, like={"mocks_file": mocks, **options})
        assert found == pytest.approx(chi2_under(covariance))


def test_variances_that_disagree_badly_need_a_decision(paths, tmp_path, capsys):
    truth = files.survey(noisy=False).values
    like = {
        "mocks_file": files.saved(tmp_path, truth + 3 * (files.mocks(300) - truth), "small.npy")
    }
    with pytest.raises(
        InputError,
        match=r"small\.npy and .*survey\.fits disagree.* (8\.\d|9(\.\d)?) times.*survey_area",
    ):
        files.fit(paths[0], like=like)
    files.fit(paths[0], like=like | {"covariance": "mocks"})
    assert "variances are 8.9 times" in capsys.readouterr().out
    with pytest.raises(InputError, match="mocks_area"):
        files.fit(paths[0], like=like | {"survey_area": 900})


def test_area_scaling_and_added_variance_give_the_density_of_real_sums():
    random, layout, grid = (
        np.random.default_rng(0),
        Layout.unlabelled(1),
        np.linspace(-2.5, 2.5, 11),
    )
    patches = random.gamma(6, size=(400_000, 4)) - 6

    def log_density(mocks, **options):
        data = Measurement(layout, np.zeros(1), mocks=mocks.reshape(-1, 1))
        like = Likelihood(
            data, density="edgeworth", correction="none", covariance=Covariance.of(data, **options)
        )
        return [like(x * np.sqrt(like.covariance[0])).log_likelihood for x in grid], like.covariance

    for actual, options in [
        (patches.mean(axis=1), {"area_ratio": 0.25}),
        (patches[:, 0] + random.normal(0, 3, len(patches)), {"extra": np.array([[9.0]])}),
    ]:
        (expected, variance), (found, scaled) = (
            log_density(actual),
            log_density(patches[:, 0], **options),
        )
        assert abs(expected[0] - expected[-1]) > 0.3
        np.testing.assert_allclose(found, expected, atol=0.04)
        assert scaled == pytest.approx(variance, rel=0.01)


def test_shape_alone_from_mocks_keeps_the_files_variance():
    mocks = np.random.default_rng(1).gamma(9, size=(20_000, 1)) - 9
    data = Measurement(Layout.unlabelled(1), np.zeros(1), np.array([[36.0]]), mocks)
    shaped = Likelihood(data, density="edgeworth", covariance=Covariance.of(data, source="file"))
    doubled = replace(data, mocks=6 * mocks / mocks.std(ddof=1))
    expected = Likelihood(doubled, density="edgeworth", correction="none")
    assert shaped.realizations is None
    for theory in np.array([[-9.0], [9.0]]):
        assert shaped(theory).log_likelihood == pytest.approx(expected(theory).log_likelihood)
    few = replace(data, mocks=mocks[:49])
    with pytest.raises(InputError, match="at least 50"):
        Likelihood(few, density="edgeworth", covariance=Covariance.of(few, source="file"))
