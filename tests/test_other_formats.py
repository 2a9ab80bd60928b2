"""One survey saved in every format, each by its own library or by hand, and read back."""

from dataclasses import replace

import numpy as np
import pytest
import sacc
import treecorr
from astropy.io import fits

from shearlike.errors import InputError
from shearlike.formats.covariances import read_covariance
from shearlike.formats.data import read_data
from shearlike.formats.mocks import read_mocks
from shearlike.formats.redshifts import read_nz
from shearlike.formats.sacc_writer import write_sacc
from shearlike.formats.twopoint import write_twopoint
from shearlike.theory.redshift import smail
from shearlike.vectors.matching import Matcher
from shearlike.vectors.spectra import ARCMIN, PairSpectra
from support import files, pipelines

DATA, WHOLE = (
    replace(data, covariance=(data.covariance + data.covariance.T) / 2)
    for data in (files.survey(), files.three_by_two())
)
BINS = smail(bins=3)
LAYOUT = DATA.layout
RESIDUAL = DATA.values - files.survey(noisy=False).values
CHI2 = RESIDUAL @ np.linalg.solve(DATA.covariance, RESIDUAL)
ROWS = list(
    zip(LAYOUT.statistic, LAYOUT.bin1, LAYOUT.bin2, LAYOUT.scales(), DATA.values, strict=True)
)


def text(folder, name, header, rows, between=" "):
    lines = [header, *(between.join(map(str, row)) for row in rows)]
    (folder / name).write_text("\n".join(lines) + "\n")
    return folder / name


def assert_same(found, expected, rtol=1e-12):
    assert found.layout.statistic.tolist() == expected.layout.statistic.tolist()
    assert found.layout.pairs() == expected.layout.pairs()
    np.testing.assert_allclose(found.layout.lower, expected.layout.lower, rtol)
    np.testing.assert_allclose(found.values, expected.values, rtol)
    np.testing.assert_allclose(found.covariance, expected.covariance, rtol)


def long_table(folder):
    rows = [(name.upper(), i - 1, j - 1, f"{x:.5g}", v, 0.1) for name, i, j, x, v in ROWS]
    return text(
        folder, "long.csv", "Statistic, Bin 1, Bin 2, Theta [arcmin], Value, error", rows, ", "
    )


def wide_table(folder):
    edges = np.degrees([LAYOUT.lower, LAYOUT.upper])
    rows = zip(LAYOUT.bin1, LAYOUT.bin2, *edges, *DATA.values.reshape(2, -1), strict=False)
    return text(folder, "wide.txt", "# i j theta_min_deg theta_max_deg xi+ xi-", rows)


def treecorr_tables(folder, suffix):
    plus, minus = DATA.values.reshape(2, 6, 5)
    for n, (i, j) in enumerate(zip(*np.triu_indices(3), strict=True)):
        table = treecorr.GGCorrelation(min_sep=2, max_sep=200, nbins=5, sep_units="arcmin")
        table.xip[:], table.xim[:], table.weight[:] = plus[n], minus[n], 1
        table.coords, table.metric = "flat", "Euclidean"
        table.write(str(path := folder / f"xi_{i}_{j}.txt"), precision=8)
        if suffix == "fits":  # TreeCorr's own FITS writer needs fitsio
            columns = np.genfromtxt(path, names=True, skip_header=1)
            fits.writeto(
                path.with_suffix(".fits"), columns, fits.Header({"HIERARCH sep_units": "arcmin"})
            )
    return folder / f"xi_{{i}}_{{j}}.{suffix}"


def cosmolike(folder, data=DATA, columns=10, masked=(), lenses=""):
    size = len(data.values)
    np.savetxt(folder / "vector", np.c_[np.arange(size), data.values])
    np.savetxt(folder / "mask", np.c_[np.arange(size), ~np.isin(np.arange(size), masked)])
    i, j = np.triu_indices(size)
    whole = data.covariance[i, j]
    parts = {3: [whole], 4: [0.25 * whole, 0.75 * whole]}.get(columns)
    np.savetxt(
        folder / "cov", np.transpose([i, j, *(parts or [i * 0] * 6 + [whole / 4, whole * 0.75])])
    )
    z = np.arange(0, 4, 0.1)
    np.savetxt(folder / "nz", np.transpose([z, *(np.exp(-50 * (z - m) ** 2) for m in (1, 2, 3))]))
    text(folder, "base.dataset", "n_theta = 5\ntheta_min_arcmin = 2\ntheta_max_arcmin = 200.", [])
    keys = "data_file = vector\ncov_file = cov\nmask_file = mask\nnz_source_file = nz\n"
    return text(folder, "a.dataset", f"DEFAULT(base.dataset)\n{keys}source_ntomo = 3\n{lenses}", [])


def as_sacc(folder, name="a.sacc", data=DATA):
    write_sacc(folder / name, data, BINS)
    return folder / name


@pytest.mark.parametrize(
    ("write", "has_covariance"),
    [
        (long_table, False),
        (wide_table, False),
        (lambda folder: treecorr_tables(folder, "txt"), False),
        (lambda folder: treecorr_tables(folder, "fits"), False),
        (cosmolike, True),
        (as_sacc, True),
        (lambda folder: as_sacc(folder, "a.hdf5"), True),
        (lambda folder: as_sacc(folder, "a.fits"), True),
    ],
)
def test_every_format_gives_one_likelihood(tmp_path, write, has_covariance):
    np.savetxt(tmp_path / "covariance.csv", DATA.covariance, delimiter=";")
    like = {} if has_covariance else {"covariance_file": tmp_path / "covariance.csv"}
    xi = {"bin_average": "T"} if write is long_table else {}  # which has no edges
    assert files.result(write(tmp_path), like=like, xi=xi) == pytest.approx(CHI2, rel=1e-4)


def test_a_table_without_a_header_asks_for_what_it_lacks(tmp_path):
    path = text(tmp_path, "bare.txt", "", [row[1:] for row in ROWS[:30]])
    with pytest.raises(InputError, match=r"bare\.txt.*columns"):
        read_data(path)
    options = {"columns": "bin1 bin2 angle xip"}
    with pytest.raises(InputError, match=r"bare\.txt.*angle_unit"):
        read_data(path, columns=options["columns"].split())
    options["angle_unit"] = "arcmin"
    like = options | {"covariance_file": files.written(tmp_path)}
    expected = RESIDUAL[:30] @ np.linalg.solve(DATA.covariance[:30, :30], RESIDUAL[:30])
    with pytest.raises(InputError, match=r"bare\.txt.*bin_average"):
        files.result(path, xi=options, like=like)
    options["bin_average"] = "T"
    assert files.result(path, xi=options, like=like) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("theta_deg xip\n1 2\n", {"angle_unit": "rad"}, "records its angles in deg"),
        ("ell xip\n1 2\n", {}, "not the scale of all"),
        ("stat,theta_deg,value\nxip,1,2\nxipp,1,2\n", {}, "Did you mean 'xip'"),
        ("theta_deg xi\n1 2\n", {}, "'statistic' and 'value'"),
        ("bin1 theta_deg xip\n1 1 2\n", {}, "'bin2' as well"),
        ("tomo theta_deg xip\n1 1 2\n2 1 3\n", {}, "listed twice"),
        ("i j theta_deg xip\n1 1.5 1 2\n", {}, "whole numbers"),
        ("theta_deg xip xi_plus\n1 2 3\n", {}, "both mean xip"),
        ("theta_deg xip\n-1 2\n", {}, "must be positive"),
        ("1 2 3\n4 5 6\n", {"columns": ["angle", "xip"]}, "3 columns, but 2 are named"),
    ],
)
def test_ambiguous_tables_are_refused(tmp_path, content, options, message):
    with pytest.raises(InputError, match=rf"t\.txt: .*{message}"):
        read_data(text(tmp_path, "t.txt", content, []), **options)


def test_round_angles_are_not_taken_for_even_bins(tmp_path):
    angles = [1, 2, 5, 10, 20]
    path = text(tmp_path, "t.txt", "theta_arcmin xip", zip(angles, angles, strict=True))
    np.testing.assert_allclose(read_data(path).layout.scales(), angles, rtol=1e-14)


def test_mocks_in_one_labelled_table(tmp_path):
    mocks = files.mocks(4)
    rows = [(n, *row[:4], own[k]) for k, row in enumerate(ROWS) for n, own in enumerate(mocks)]
    path = text(tmp_path, "m.csv", "mock,stat,i,j,theta_arcmin,value", rows[::-1], ",")
    np.testing.assert_allclose(read_mocks(path).on(LAYOUT).mocks, mocks)
    with pytest.raises(InputError, match="mocks_file"):
        read_data(path)
    with pytest.raises(InputError, match="column 'mock'"):
        read_mocks(long_table(tmp_path))


@pytest.mark.parametrize("columns", [3, 4, 10])
def test_cosmolikes_three_by_two_order_and_covariances(tmp_path, columns):
    assert_same(read_data(cosmolike(tmp_path, WHOLE, columns, lenses="lens_ntomo = 2")), WHOLE)


def test_cosmolike_with_pairs_left_out_of_gamma_t(tmp_path, capsys):
    layout = WHOLE.layout
    data = WHOLE.select(~((layout.statistic == "gammat") & (layout.bin1 == 2) & (layout.bin2 == 1)))
    listed = "lens_ntomo = 2  # bins\nggl_exclude = [[1, 0]]  # lenses behind the sources"
    assert_same(read_data(cosmolike(tmp_path, data, lenses=listed)), data)
    path = cosmolike(tmp_path, data, lenses="lens_ntomo = 2")
    unpaired = read_data(path)
    assert "ggl_exclude" in capsys.readouterr().out
    assert_same(*(own.select(data.layout.statistic != "gammat") for own in (unpaired, data)))
    assert files.result(path, like={"data_sets": "xip xim"}) == pytest.approx(CHI2, rel=1e-4)
    with pytest.raises(InputError, match="gammat_unpaired"):
        files.result(path)
    with pytest.raises(InputError, match="counted from 0"):
        read_data(cosmolike(tmp_path, data, lenses="lens_ntomo = 2\nggl_exclude = [[2, 1]]"))


def test_cosmolikes_mask_is_a_cut_and_its_redshifts_are_lower_edges(tmp_path):
    path, kept = cosmolike(tmp_path, masked=[0, 7, 59]), np.delete(np.arange(60), [0, 7, 59])
    np.testing.assert_allclose(files.result(path, "data"), DATA.values[kept])
    np.testing.assert_allclose(read_nz(path).means(), [1.05, 2.05, 3.05])
    write_twopoint(tmp_path / "out.fits", read_data(path))
    assert_same(read_data(tmp_path / "out.fits"), DATA.select(kept))


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("cov", slice(-1), "cov: entry 59 59 is missing"),
        ("cov", slice(30), "cov: it numbers 30 points"),
        ("vector", slice(-1), "vector has 59 points, but its bins make 60"),
        ("mask", slice(-1), "mask must hold a 0 or 1 for each"),
        ("base.dataset", slice(1, None), "lacks n_theta"),
    ],
)
def test_truncated_cosmolike_files_are_named(tmp_path, name, lines, message):
    path, file = cosmolike(tmp_path), tmp_path / name
    file.write_text("".join(file.read_text().splitlines(keepends=True)[lines]))
    with pytest.raises(InputError, match=rf"a\.dataset: .*{message}"):
        read_data(path)


def test_covariances_in_every_shape(tmp_path):
    kept, matrix = LAYOUT.scales() > 5, DATA.covariance
    i, j = np.tril_indices(60)
    fits.writeto(tmp_path / "image.fits", matrix)
    np.savez(tmp_path / "archive.npz", matrix)
    np.save(tmp_path / "cut.npy", matrix[np.ix_(kept, kept)])
    np.savetxt(tmp_path / "flat.txt", matrix.ravel())
    np.savetxt(tmp_path / "from_one.txt", np.c_[i + 1, j + 1, matrix[i, j]])
    as_sacc(tmp_path, data=WHOLE.select(np.arange(100)[::-1]))
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(
            read_covariance(path, LAYOUT, kept), matrix[np.ix_(kept, kept)]
        )


def indefinite(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return matrix - 2 * values[0] * np.outer(vectors[:, 0], vectors[:, 0])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (np.triu, "not symmetric"),
        (indefinite, "not positive definite"),
        (lambda matrix: matrix[:-1], "59 × 60"),
        (np.diag, "60 × 1"),
        (lambda matrix: np.array([[0, 0, 1.0], [0, 1e9, 1.0]]), "limit of 20000"),
    ],
)
def test_bad_covariances_stop_at_set_up_even_under_compression(tmp_path, spoil, message):
    like = {"covariance_file": files.saved(tmp_path, spoil(DATA.covariance), "c.npy")}
    with pytest.raises(InputError, match=rf"c\.npy: .*{message}"):
        files.fit(files.written(tmp_path), like=like | {"compression": "pca", "components": 5})


@pytest.mark.parametrize(
    ("write", "like", "message"),
    [
        (as_sacc, {"covmat_name": "COVMAT"}, "'covmat_name' has no effect"),
        (cosmolike, {"covmat_name": "OTHER"}, "Remove covmat_name"),
        (
            files.written,
            {"covmat_name": "COVMAT", "covariance_file": "c"},
            "beside covariance_file",
        ),
        (files.written, {"angle_unit": "deg"}, "records its angles in arcmin"),
        (files.written, {"columns": "angle xip"}, "for plain tables"),
        (files.written, {"normalise_windows": "T"}, "without window functions"),
        (long_table, {}, "no covariance. Give covariance_file"),
    ],
)
def test_options_that_cannot_apply_are_refused(tmp_path, write, like, message):
    with pytest.raises(InputError, match=message):
        files.fit(write(tmp_path), like=like, xi={"bin_average": "T"})


@pytest.mark.parametrize("name", ["a.sacc", "a.hdf5"])
def test_written_sacc_is_what_its_library_expects(tmp_path, name):
    write_sacc(tmp_path / name, WHOLE, BINS, lenses=smail(bins=2))
    content = sacc.Sacc.load(str(tmp_path / name))
    theta, values = content.get_theta_xi("galaxy_shearDensity_xi_t", "source_2", "lens_0")
    np.testing.assert_allclose([theta, values], [LAYOUT.scales()[:5], WHOLE.values[70:75]])
    np.testing.assert_array_equal(content.covariance.dense, WHOLE.covariance)
    assert_same(read_data(tmp_path / name), WHOLE)
    np.testing.assert_allclose(read_nz(tmp_path / name).means(), BINS.means())
    assert len(read_nz(tmp_path / name, sample="lens").n) == 2
    with pytest.raises(InputError, match="exists already"):
        write_sacc(tmp_path / name, WHOLE)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-9000])
    with pytest.raises(InputError, match=rf"{name}: .*complete"):
        read_data(tmp_path / name)


def foreign_sacc(folder, *points):
    """Eleven source bins, each with its own redshifts, and one lens bin."""
    content = sacc.Sacc()
    for n in reversed(range(11)):
        z = np.linspace(0, 3, 100 + n)
        content.add_tracer("NZ", f"wl{n}", z, np.exp(-50 * (z - 1 - n / 10) ** 2))
    content.add_tracer("NZ", "gc0", z, z)
    for data_type, tracers, tags in points:
        content.add_data_point(data_type, tracers, 1.0, **tags)
    content.save_fits(str(folder / "f.fits"), overwrite=True)
    return folder / "f.fits"


def test_sacc_tracers_in_any_order_and_on_their_own_grids(tmp_path):
    path = foreign_sacc(
        tmp_path,
        (
            "galaxy_shear_xi_plus",
            ("wl10", "wl2"),
            {"theta": 20, "window": sacc.TopHatWindow(9, 30)},
        ),
        ("galaxy_shearDensity_xi_t", ("gc0", "wl4"), {"theta": 20}),
        ("galaxy_shearDensity_xi_t", ("wl5", "gc0"), {"theta": 20}),
        ("count", ("gc0",), {}),
    )
    layout = read_data(path).layout
    assert list(layout.kinds) == ["xip", "gammat", "count"]
    assert layout.pairs()[:3] == [(3, 11), (1, 5), (1, 6)]
    assert layout.upper[0] == pytest.approx(30 * ARCMIN)
    np.testing.assert_allclose(read_nz(path).means(), 1 + np.arange(11) / 10, atol=1e-5)


def test_sacc_angles_that_may_be_radians_need_a_unit(tmp_path):
    path = foreign_sacc(tmp_path, ("galaxy_shear_xi_plus", ("wl0", "wl0"), {"theta": 0.01}))
    with pytest.raises(InputError, match="angle_unit"):
        read_data(path)
    assert read_data(path, angle_unit="rad").layout.x[0] == 0.01


def test_band_powers_are_sums_over_their_windows(tmp_path):
    ell = np.arange(3000.0)
    weights = np.exp(-(((ell[:, None] - [300, 900]) / 100) ** 2))
    bands = sacc.BandpowerWindow(ell, weights := 0.9 * weights / weights.sum(axis=0))
    tags = [{"ell": 300 + 600 * n, "window": bands, "window_ind": n} for n in (0, 1)]
    tags.append({"ell": 1500, "window": sacc.TopHatWindow(1000, 2000), "window_ind": 0})
    path = foreign_sacc(tmp_path, *(("cl_ee", ("wl0", "wl0"), own) for own in tags))
    with pytest.raises(InputError, match=r"sum to between 0\.9 and 1.*normalise_windows"):
        read_data(path)
    grid = np.geomspace(1, 1e4, 100)
    theory = PairSpectra(grid, 1 / grid[None], ((1, 1),))
    ell = ell[2:]
    sheared = (ell + 2) * (ell + 1) * ell * (ell - 1) / (ell + 0.5) ** 4 / ell  # as sacc defines it
    summed = np.append(weights[2:].T @ sheared, np.log(2) / 1000)
    for normalise, factors in ((False, 1), (True, [0.9, 0.9, 1])):
        data = read_data(path, normalise_windows=normalise)
        np.testing.assert_allclose(Matcher(data.layout)(theory), summed / factors, rtol=1e-5)
    again = read_data(as_sacc(tmp_path, data=data)).layout
    np.testing.assert_allclose(Matcher(again[np.array([1])])(theory), summed[1] / 0.9, rtol=1e-5)
    with pytest.raises(InputError, match="does not match the theory"):
        Matcher(again)(PairSpectra(grid[:80], theory.values[:, :80], theory.pairs))
    with pytest.raises(InputError, match="write sacc"):
        write_twopoint(tmp_path / "no.fits", data)


def test_oversized_input_is_refused_from_its_headers(tmp_path, monkeypatch):
    paths = [as_sacc(tmp_path), as_sacc(tmp_path, "a.h5"), files.written(tmp_path)]
    monkeypatch.setattr(sacc, "Sacc", None)
    for limit, message in (
        ("vectors.layout.MAX_POINTS", "of 59"),
        ("formats.files.MAX_BYTES", "GiB"),
    ):
        monkeypatch.setattr(f"shearlike.{limit}", 59)
        for path in paths:
            with pytest.raises(InputError, match=f"limit.*{message}"):
                read_data(path)


def test_mocks_of_two_surveys_in_one_file_meet_by_name(tmp_path):
    names = np.where(np.arange(60) < 30, "xip_a", "xip_b")
    kinds = dict.fromkeys(["xip_a", "xip_b"], LAYOUT.kinds["xip"])
    layout, mocks = replace(LAYOUT, statistic=names, kinds=kinds), files.mocks(3)
    for n, values in enumerate(mocks):
        files.written(tmp_path, replace(DATA, layout=layout, values=values), f"m{n}.fits")
    backwards = layout[np.arange(60)[::-1]]
    np.testing.assert_allclose(read_mocks(tmp_path / "m*.fits").on(backwards).mocks, mocks[:, ::-1])


def test_public_sacc_files(surveys):
    old, new = (
        read_data(surveys / "sacc" / n) for n in ("legacy_sacc_data.fits", "sacc_data.hdf5")
    )
    assert_same(old, new)
    counts = {name: (new.layout.statistic == name).sum() for name in new.layout.kinds}
    assert counts == {"xip": 167, "xim": 60, "gammat": 176, "wtheta": 54}
    assert max(new.layout[new.layout.statistic == "gammat"].pairs()) == (5, 4)
    spectra = read_data(surveys / "sacc/hsc_y1_cl.sacc")
    for data in (new, spectra):
        data.check_definite()
    assert [len(read_nz(path).n) for path in (surveys / "sacc").iterdir()] == [4, 4, 4]


def test_public_cosmolike_and_treecorr_files(surveys):
    path, published = (
        surveys / "cosmolike_kids/kids_baseline.dataset",
        surveys / "kids1000/xipm.fits",
    )
    data, kids = read_data(path), read_data(published)
    assert (len(data.values), data.unmasked.sum()) == (270, 195)
    assert data.layout.pairs() == kids.layout.pairs()
    entries = np.loadtxt(path.with_name("kids_shear_cov_analytic_AZCL.txt"))
    i, j = entries[:, :2].astype(int).T
    np.testing.assert_array_equal(data.covariance[i, j], entries[:, 8] + entries[:, 9])
    np.testing.assert_allclose(data.layout.x[i], entries[:, 2], rtol=1e-5)
    assert (entries[:, 4:6] + 1).tolist() == np.c_[data.layout.bin1, data.layout.bin2][i].tolist()
    np.testing.assert_allclose(read_nz(path).means(), read_nz(published).means())
    direct = surveys / "treecorr/Aardvark.direct"
    with pytest.raises(InputError, match=(columns := "angle_min angle angle_max xip xim")):
        read_data(direct)
    found = read_data(direct, columns=columns.split(), angle_unit="arcmin")
    np.testing.assert_array_equal(found.values, np.loadtxt(direct)[:, 3:].T.ravel())


@pytest.mark.parametrize("name", ["kids.sacc", "kids.hdf5"])
def test_kids_written_as_sacc_gives_the_same_likelihood(surveys, tmp_path, name):
    published = surveys / "kids1000/xipm.fits"
    write_sacc(tmp_path / name, read_data(published), read_nz(published))
    first, second = (
        pipelines.evaluate(
            pipelines.build(
                "kids1000",
                nz={"nz_file": path},
                power={"backend": "eisenstein_hu", "nonlinear": "takahashi"},
                xi={"data_file": path},
                like={"data_file": path},
                values={"halo_model_parameters": {"A": None}},
            )
        ).like
        for path in (published, tmp_path / name)
    )
    assert second == pytest.approx(first, abs=1e-6)
