"""Files that TreeCorr wrote, against what TreeCorr itself has in memory."""

from functools import cache

import numpy as np
import pytest
import treecorr
from astropy.io import fits

from shearlike.errors import InputError
from shearlike.formats.covariances import load_covariance, read_covariance
from shearlike.formats.data import read_data
from shearlike.vectors.spectra import ARCMIN

PATCHES = 6
BINNING = {"min_sep": 5, "max_sep": 100, "nbins": 4, "sep_units": "arcmin"}


@cache
def catalogue(seed):
    random = np.random.default_rng(seed)
    (x, y), (g1, g2) = random.uniform(0, 180, (2, 400)), random.normal(0, 0.3, (2, 400))
    patch = (x * PATCHES // 180).astype(int)
    return treecorr.Catalog(x=x, y=y, g1=g1, g2=g2, patch=patch, x_units="arcmin", y_units="arcmin")


def measured(i=1, j=1, **settings):
    correlation = treecorr.GGCorrelation(BINNING | settings, num_threads=1)
    correlation.process(catalogue(i), None if i == j else catalogue(j))
    return correlation


@pytest.mark.parametrize("name", ["xi.txt", "xi.hdf5"])
@pytest.mark.parametrize("covariance", [False, True])
@pytest.mark.parametrize("patches", [False, True])
def test_every_way_of_writing(tmp_path, name, covariance, patches):
    own = measured(var_method="jackknife", cross_patch_weight="match")
    path = tmp_path / name
    own.write(str(path), write_cov=covariance, write_patch_results=patches, precision=12)
    data = read_data(path)
    np.testing.assert_allclose(data.values, own.getStat(), rtol=1e-10)
    np.testing.assert_allclose(data.layout.lower[:4], own.left_edges * ARCMIN)
    assert data.covariance is None
    if covariance or patches:
        matrix, count = load_covariance(path, data.layout)
        np.testing.assert_allclose(matrix, own.cov, rtol=1e-8)
        assert count == (PATCHES if patches else None)
    else:
        with pytest.raises(InputError, match=r"no usable covariance.*write_patch_results"):
            read_covariance(path, data.layout)


def test_a_fits_file_with_its_covariance(tmp_path):
    """TreeCorr's own FITS writer needs fitsio, so this lays out the same extensions."""
    own = measured(var_method="jackknife", cross_patch_weight="match")
    columns = np.rec.fromarrays([own.rnom, own.xip, own.xim], names="r_nom,xip,xim")
    settings = BINNING | {"coords": "flat", "var_method": "jackknife"}
    header = fits.Header({f"HIERARCH {key}": value for key, value in settings.items()})
    tables = [fits.BinTableHDU(columns, header, name="main"), fits.ImageHDU(own.cov, name="cov")]
    fits.HDUList([fits.PrimaryHDU(), *tables]).writeto(path := tmp_path / "xi.fits")
    np.testing.assert_array_equal(read_covariance(path, read_data(path).layout), own.cov)


@pytest.mark.parametrize("weight", ["simple", "mean", "match"])
def test_a_jackknife_of_several_pairs_of_bins(tmp_path, weight):
    pairs = {pair: measured(*pair, cross_patch_weight=weight) for pair in [(1, 1), (1, 2), (2, 2)]}
    for (i, j), own in pairs.items():
        own.write(str(tmp_path / f"xi_{i}_{j}.txt"), write_patch_results=True)
    pattern = tmp_path / "xi_{i}_{j}.txt"
    layout = read_data(pattern).layout
    expected = treecorr.estimate_multi_cov(
        [*pairs.values()], "jackknife", cross_patch_weight=weight
    )
    np.save(tmp_path / "multi.npy", expected)
    np.testing.assert_allclose(
        read_covariance(pattern, layout),
        read_covariance(tmp_path / "multi.npy", layout, order="pair statistic angle"),
        rtol=1e-8,
    )


def test_shape_noise_alone_is_not_a_covariance(tmp_path):
    measured().write(str(path := tmp_path / "xi.txt"), write_cov=True)
    with pytest.raises(InputError, match="cosmic variance"):
        read_covariance(path, read_data(path).layout)


@pytest.mark.parametrize("bin_type", ["Log", "Linear"])
@pytest.mark.parametrize("binning", [{"nbins": 1}, {"nbins": 2}, {"nbins": 2, "max_sep": None}])
def test_few_bins_have_their_own_edges(tmp_path, bin_type, binning):
    size = {} if "max_sep" not in binning else {"bin_size": 1.5}
    own = measured(bin_type=bin_type, **binning, **size)
    own.write(str(tmp_path / "xi.txt"))
    layout = read_data(tmp_path / "xi.txt").layout
    for found, edges in ((layout.lower, own.left_edges), (layout.upper, own.right_edges)):
        np.testing.assert_allclose(found / ARCMIN, np.tile(edges, 2), rtol=1e-4)


def test_two_centres_alone_give_no_edges(tmp_path):
    (tmp_path / "xi.txt").write_text("# r_nom xip xim\n15 1e-5 1e-6\n25 2e-5 2e-6\n")
    assert np.isnan(read_data(tmp_path / "xi.txt", angle_unit="arcmin").layout.lower).all()


def test_a_header_is_never_run(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    text = f"## {{'sep_units': 'deg', 'corr': {code}}}\n# r_nom xip xim\n1 0.5 0.25\n"
    (tmp_path / "xi.txt").write_text(text)
    assert read_data(tmp_path / "xi.txt").values.tolist() == [0.5, 0.25]
    assert not (tmp_path / "ran").exists()
