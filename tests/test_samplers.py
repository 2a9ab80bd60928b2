"""`sampler = dali` and `sampler = hmc`, through CosmoSIS."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cosmosis import run_cosmosis

from shearlike.formats.chains import read_chain
from shearlike.inference.stored import load_expansion
from support import pipelines

BIN = Path(sys.executable).parent
QUICK = {"effective_samples": 1500, "r_hat": 1.03, "seed": 1}


def run(chain, name, sampler, options=None, runtime=None, **changes):
    ini = pipelines.settings(
        name,
        runtime={"sampler": sampler, **(runtime or {})},
        output={"filename": chain},
        **{sampler.split()[-1]: (QUICK if sampler != "fisher" else {}) | (options or {})},
        **changes,
    )
    assert run_cosmosis(ini) == 0
    return chain


def table(chain):
    return np.loadtxt(chain)


def test_our_fisher_matrix_matches_the_fisher_sampler(tmp_path):
    options = {"order": "fisher", "forecast": "T", "save": tmp_path / "fisher.npz"}
    run(tmp_path / "dali.txt", "lin2019", "dali", options)
    theirs = table(run(tmp_path / "fisher.txt", "lin2019", "fisher"))
    np.testing.assert_allclose(
        load_expansion(tmp_path / "fisher.npz")[0].fisher(), theirs, rtol=1e-3
    )


def test_an_estimated_covariance_widens_dali_as_it_does_a_chain(tmp_path):
    like = {"compression": "none"}
    dali, exact = (
        table(run(tmp_path / f"{s}.txt", "lin2019", s, like=like)) for s in ("dali", "hmc")
    )
    narrow = table(
        run(tmp_path / "h.txt", "lin2019", "dali", like=like | {"correction": "hartlap"})
    )
    assert dali[:, 2].std() == pytest.approx(exact[:, 2].std(), rel=0.08)
    assert dali[:, 2].std() > 2 * narrow[:, 2].std()
    # S8 is a derived parameter, which is expanded too.
    assert np.std(dali[:, 2] - dali[:, 1] * np.sqrt(dali[:, 0] / 0.3)) < 0.2 * dali[:, 2].std()


def test_a_saved_expansion_is_reused_unless_the_pipeline_has_changed(tmp_path):
    saved = tmp_path / "saved.npz"
    first = table(run(tmp_path / "first.txt", "lin2019", "dali", {"save": saved}))
    again = run(tmp_path / "again.txt", "lin2019", "dali", {"load": saved})
    np.testing.assert_allclose(table(again), first)
    assert "#expansion_calls=4\n" in again.read_text()
    with pytest.raises(SystemExit, match=r"saved\.npz.*changed since"):
        run(tmp_path / "other.txt", "lin2019", "dali", {"load": saved}, like={"components": 100})


def test_cosmosis_postprocess_and_getdist_read_the_chain(tmp_path):
    chain = run(tmp_path / "ring.txt", "ring", "dali")
    command = [BIN / "cosmosis-postprocess", chain, "-o", tmp_path, "--no-plots"]
    subprocess.run(command, check=True, capture_output=True)
    line = next(
        line for line in (tmp_path / "means.txt").read_text().splitlines() if "ring--x" in line
    )
    assert float(line.split()[2]) == pytest.approx(np.sqrt(0.5), rel=0.05)
    assert read_chain(chain).walkers == 64


def test_hmc_with_a_non_gaussian_density_matches_a_grid(surveys, tmp_path):
    like = {"density": "copula"}
    chain = table(run(tmp_path / "chain.txt", "nbody_cl", "hmc", like=like))
    pipeline = pipelines.build("nbody_cl", runtime={"sampler": "emcee"}, like=like)
    grid = np.stack(np.meshgrid(*[(np.arange(60) + 0.5) / 60] * 2), axis=-1).reshape(-1, 2) * [
        0.6,
        1.2,
    ] + [0, 0.2]
    weights = np.exp([pipeline.run_results(point).post for point in grid])
    widths = np.sqrt(np.diag(np.cov(grid.T, aweights=weights)))
    np.testing.assert_allclose(
        (chain[:, :2].mean(axis=0) - np.average(grid, 0, weights)) / widths, 0, atol=0.1
    )
    np.testing.assert_allclose(chain[:, :2].std(axis=0), widths, rtol=0.1)


def test_an_interrupted_chain_resumes_to_the_same_samples(tmp_path):
    options = {"effective_samples": 3000}
    whole = table(chain := run(tmp_path / "chain.txt", "lin2019", "hmc", options))
    text = chain.read_bytes()
    chain.write_bytes(text[: len(text) // 2])
    with pytest.raises(SystemExit, match="has changed since"):
        run(chain, "lin2019", "hmc", options, {"resume": "T"}, like={"components": 100})
    assert chain.read_bytes() == text[: len(text) // 2]
    np.testing.assert_allclose(
        table(run(chain, "lin2019", "hmc", options, {"resume": "T"})), whole, rtol=1e-9
    )


@pytest.mark.skipif(not shutil.which("mpirun", path=BIN), reason="needs the environment's mpirun")
def test_two_ranks_give_the_chains_of_one(tmp_path, monkeypatch):
    for name in ("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"):
        monkeypatch.setenv(name, "1")
    options = [f"{s}.{key}={value}" for s in ("dali", "hmc") for key, value in QUICK.items()]
    for ranks, launcher in enumerate([[], [BIN / "mpirun", "-n", "2"]], start=1):
        command = [
            *launcher,
            BIN / "cosmosis",
            *["--mpi"] * (ranks - 1),
            "pipelines/ring.ini",
            "-p",
            *options,
        ]
        command += ["runtime.sampler=dali hmc", f"output.filename={tmp_path}/{ranks}.txt"]
        subprocess.run(command, check=True, capture_output=True, timeout=300)
    for ending in ("dali.txt", "txt"):
        np.testing.assert_allclose(table(tmp_path / f"2.{ending}"), table(tmp_path / f"1.{ending}"))


def test_a_likelihood_without_vectors_stops_dali_but_not_hmc(tmp_path):
    body = "block['likelihoods', 'other_like'] = -((block['ring', 'x'] - 1) ** 2) / 0.08"
    changes = {
        "pipeline": {"modules": "ring other"},
        "other": pipelines.foreign(tmp_path, "bare", body),
    }
    with pytest.raises(SystemExit, match="'other' does not write other_theory"):
        run(tmp_path / "dali.txt", "ring", "dali", **changes)
    assert table(run(tmp_path / "hmc.txt", "ring", "hmc", **changes))[:, 0].mean() > 0.8


def test_a_misspelt_option_is_an_error(tmp_path):
    with pytest.raises(SystemExit, match="Did you mean 'chains'"):
        run(tmp_path / "chain.txt", "ring", "hmc", {"chain": 8})


def test_the_euclid_forecast_is_the_theory_at_its_start_point():
    assert pipelines.evaluate(pipelines.build("euclid")).block["data_vector", "shear_chi2"] < 1e-3


def test_union21_gives_its_published_matter_density(surveys):
    pipeline = pipelines.build("union21")
    grid = np.linspace(0.2, 0.36, 161)
    weights = np.exp([pipeline.run_results([omega_m, -1.0, 0.0]).like for omega_m in grid])
    # Suzuki et al. 2012, Table 7: 0.277 +0.022 −0.021 without systematics.
    assert np.average(grid, weights=weights) == pytest.approx(0.277, abs=0.004)


def test_another_samplers_chain_is_not_resumed(tmp_path):
    chain = run(tmp_path / "chain.txt", "ring", "hmc")
    text = run(chain, "ring", "dali").read_text()
    with pytest.raises(SystemExit, match="not the chain that hmc last wrote"):
        run(chain, "ring", "hmc", runtime={"resume": "T"})
    assert chain.read_text() == text


def test_the_verdict_of_a_poor_expansion_says_so(tmp_path):
    chain = run(tmp_path / "ring.txt", "ring", "dali", {"order": "fisher"})
    assert "poor match to the exact posterior" in read_chain(chain).verdict
