"""`shearlike mocks` and `shearlike measure`, as users run them."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import treecorr
from astropy.io import fits
from typer.testing import CliRunner

from shearlike.cli.main import app
from shearlike.formats.mocks import read_mocks
from shearlike.jobs.parts import Parts
from support import files, pipelines

BIN = Path(sys.executable).parent
COUNT = 16  # mocks in the reference ensemble


def shearlike(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.output


def pipeline(folder, name="small.ini", **mocks):
    """Three bins from 12′ up, with a mocks_file that does not exist yet.

    A wide field is the cheaper one here, since it lets the 80° box around it have large pixels.
    """
    data = folder / "survey.fits" if (folder / "survey.fits").exists() else files.written(folder)
    like = {"data_file": data, "mocks_file": folder / "mocks.npz", "components": 2}
    like |= {"angle_range_xip": "12 200", "angle_range_xim": "30 200", "covariance": "mocks"}
    ini = pipelines.settings(
        nz={"nbin": 3},
        xi={"data_file": data},
        like=like,
        mocks={"area": 324, "subdivide": 2} | mocks,
    )
    with (folder / name).open("w") as stream:
        ini.write(stream)
    return folder / name


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mocks")
    code, _ = shearlike(
        "mocks", pipeline(folder), "--count", COUNT, "--out", folder / "mocks.npz", "--workers", 1
    )
    assert code == 0
    return folder, read_mocks(folder / "mocks.npz")


def test_the_file_holds_labels_settings_and_theory_and_feeds_the_pipeline(reference):
    folder, ensemble = reference
    assert ensemble.mocks.shape == ensemble.noise_free.shape == (COUNT, 6 * 2 * (3 + 2))
    assert (ensemble.area, ensemble.settings["seed"]) == (324, 2019)
    assert ensemble.cosmology["sigma_8"] == 0.826
    assert not list(folder.glob("*.parts"))
    truth = files.survey(noisy=False)
    first = truth.layout.scales() > np.where(truth.layout.statistic == "xip", 12, 30)
    first &= truth.layout.scales() < 25
    np.testing.assert_allclose(
        ensemble.on(truth.layout, first).fiducial, truth.values[first], rtol=0.02
    )
    command = [BIN / "cosmosis", folder / "small.ini", "-p", "runtime.sampler=test"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert f"N = {COUNT} realisations, p = 2 principal components of 30 points" in printed


def test_a_killed_run_resumes_and_any_number_of_workers_agree(reference, tmp_path):
    out = tmp_path / "mocks.npz"
    command = [
        BIN / "shearlike",
        "mocks",
        pipeline(tmp_path),
        "--out",
        out,
        "--workers",
        "2",
        "--count",
    ]
    parts = Parts(out)
    with subprocess.Popen([*command, "5000"], stderr=subprocess.PIPE) as running:
        while len(parts.done()) < 3 and running.poll() is None:
            time.sleep(0.01)
        running.kill()
        running.communicate(timeout=60)  # the workers hold this pipe open for as long as they live
    kept = len(parts.done())
    assert 3 <= kept < COUNT, "workers outlived the run"
    # This is what a worker leaves if it is killed while it writes.
    (parts.folder / f".0123456789ab.{COUNT - 1}.npy").write_bytes(b"\x93NUM")

    code, message = shearlike(
        "mocks", pipeline(tmp_path, "other.ini", seed=1), "--count", COUNT, "--out", out
    )
    assert (code, "other settings: seed" in message) == (1, True)
    progress = subprocess.run(
        [*command, str(COUNT)], capture_output=True, text=True, check=True
    ).stderr
    assert f"{kept}/{COUNT}" in progress
    np.testing.assert_array_equal(read_mocks(out).mocks, reference[1].mocks)
    assert not parts.folder.exists()


def test_a_finished_file_is_extended_but_never_shortened_or_mixed(reference, tmp_path):
    out, ini = tmp_path / "mocks.npz", pipeline(tmp_path)
    for count in (3, 5, 4):
        assert shearlike("mocks", ini, "--count", count, "--out", out, "--workers", 1)[0] == 0
    np.testing.assert_array_equal(read_mocks(out).noise_free, reference[1].noise_free[:5])
    before = out.read_bytes()
    ini.write_text(ini.read_text().replace("sigma_z = 0.02", "sigma_z = 0.03"))
    code, message = shearlike("mocks", ini, "--count", 6, "--out", out)
    assert (code, "n(z)" in message, out.read_bytes() == before) == (1, True, True)


def test_mpi_ranks_make_the_same_realisations(reference, tmp_path):
    if not shutil.which("mpirun", path=BIN):
        pytest.skip("needs the MPI that comes with conda-forge's CosmoSIS")
    out = tmp_path / "mocks.npz"
    command = [BIN / "shearlike", "mocks", pipeline(tmp_path), "--count", "5", "--out", out]
    subprocess.run([BIN / "mpirun", "-n", "2", *command], check=True, timeout=120)
    np.testing.assert_array_equal(read_mocks(out).mocks, reference[1].mocks[:5])


def test_a_mask_from_a_file(tmp_path):
    fits.writeto(tmp_path / "mask.fits", np.pad(np.tri(8, 12), 3))
    ini = pipeline(tmp_path, mask_file=tmp_path / "mask.fits", field="gaussian")
    assert shearlike("mocks", ini, "--count", 1, "--out", tmp_path / "mocks.npz")[0] == 0
    ensemble = read_mocks(tmp_path / "mocks.npz")
    assert ensemble.settings["mask"][:2] == [8, 8]
    np.testing.assert_allclose(ensemble.mask[16::32, 16::32], np.tri(8), atol=1e-6)
    assert np.isfinite(ensemble.mocks).all()


@pytest.mark.parametrize(
    ("options", "out", "message"),
    [
        ({"areas": 1}, "m.npz", "Did you mean 'area'"),
        ({"density": "1 2"}, "m.npz", "each of 3 bins"),
        ({"area": 1}, "m.npz", "Raise area"),
        ({"area": 18000}, "m.npz", "3000"),
        ({}, "m.npy", "ends in .npz"),
        ({}, "mine.npz", "did not make it"),
    ],
)
def test_bad_settings_stop_before_any_work(tmp_path, options, out, message):
    np.savez(tmp_path / "mine.npz", np.ones((3, 3)))
    code, printed = shearlike(
        "mocks", pipeline(tmp_path, **options), "--count", 2, "--out", tmp_path / out
    )
    assert (code, message in printed) == (1, True), printed
    assert not list(tmp_path.glob("*.parts"))


def text_catalogue(path, seed=0):
    random = np.random.default_rng(seed)
    table = np.c_[
        random.uniform(0, 60, (400, 2)), random.normal(0, 0.3, (400, 2)), random.random((400, 2))
    ]
    np.savetxt(path, table, delimiter=",", header="X,Y,E1,E2,w,z", comments="")
    return table


MEASURE = [
    "--theta",
    3,
    40,
    3,
    "--position",
    "x",
    "y",
    "--flat",
    "--unit",
    "arcmin",
    "--shear",
    "e1",
    "e2",
]


def test_measure_equals_a_sum_over_pairs_with_weights_flips_and_bins(tmp_path):
    tables = [text_catalogue(tmp_path / f"{n}.csv", n) for n in range(2)]
    options = [
        "--weight",
        "w",
        "--flip-g2",
        "--tomography",
        "z",
        "--edges",
        "0,0.4,0.9",
        "--bin-slop",
        0,
    ]
    for _ in range(2):
        code, _ = shearlike(
            "measure",
            *sorted(tmp_path.glob("*.csv")),
            "--out",
            tmp_path / "xi.npz",
            *MEASURE,
            *options,
        )
        assert code == 0
    ensemble = read_mocks(tmp_path / "xi.npz")
    x, y, e1, e2, w, z = tables[1].T
    apart, shapes, layout = (x + 1j * y)[:, None] - (x + 1j * y), e1 - 1j * e2, ensemble.layout
    for row in range(len(layout)):
        first, second = (
            np.digitize(z, [0, 0.4, 0.9]) == n[row] for n in (layout.bin1, layout.bin2)
        )
        low, high = np.degrees([layout.lower[row], layout.upper[row]]) * 60
        weights = np.outer(w * first, w * second) * (abs(apart) >= low) * (abs(apart) < high)
        products = np.outer(shapes, shapes.conj())
        if layout.statistic[row] == "xim":
            products = np.outer(shapes, shapes) * np.exp(-4j * np.angle(apart))
        assert ensemble.mocks[1, row] == pytest.approx(
            np.average(products.real, weights=weights), abs=2e-6
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--weight", "weight"], "no column 'weight'"),
        (["--weight", "e1"], "in row"),
        (["--tomography", "z", "--edges", "0,1,2"], "bin 2 has no galaxies"),
        (["--tomography", "z"], "edges"),
        (["--unit", "deg"], "no pairs"),
    ],
)
def test_measure_names_what_is_wrong(tmp_path, options, message):
    text_catalogue(tmp_path / "cat.csv")
    code, printed = shearlike(
        "measure", tmp_path / "cat.csv", "--out", tmp_path / "xi.npz", *MEASURE, *options
    )
    assert (code, message in printed) == (1, True), printed


def test_measure_on_a_real_catalogue(surveys, tmp_path):
    path = surveys / "treecorr/lenspack_gal_cat.fits"
    options = [
        "--theta",
        1,
        20,
        4,
        "--shear",
        "gamma1",
        "gamma2",
        "--flip-g2",
        "--tomography",
        "z_cgal",
    ]
    assert (
        shearlike("measure", path, "--out", tmp_path / "xi.npz", *options, "--edges", "0,0.7,1.5")[
            0
        ]
        == 0
    )
    plus = read_mocks(tmp_path / "xi.npz").mocks.reshape(2, 3, 4)[0]
    assert np.all(plus[2] > plus[0])
    far = fits.getdata(path)
    far = far[far["z_cgal"] >= 0.7]
    direct = treecorr.GGCorrelation(
        min_sep=1, max_sep=20, nbins=4, sep_units="arcmin", bin_slop=0.02
    )
    sky = {"ra": far["ra"], "dec": far["dec"], "ra_units": "deg", "dec_units": "deg"}
    direct.process(treecorr.Catalog(**sky, g1=far["gamma1"], g2=far["gamma2"], flip_g2=True))
    np.testing.assert_allclose(plus[2], direct.xip, rtol=5e-3)
