"""A fault ends the whole job, and no run destroys another's output."""

import multiprocessing
import os
import re
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from cosmosis import Inifile, LikelihoodPipeline, run_cosmosis
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from shearlike.errors import InputError
from shearlike.jobs import resuming
from shearlike.jobs.threads import one_blas_thread
from support.pipelines import ROOT, changed

BIN = Path(sys.executable).parent
needs_mpi = pytest.mark.skipif(not shutil.which("mpirun", path=BIN), reason="needs mpirun")

# Somebody else's module, with a Gaussian likelihood. From its 60th call on, it can hand our
# photoz module a block that is unusable, or wait for a file to be deleted.
OTHER_MODULE = """
import os, time
import numpy as np
from threadpoolctl import threadpool_info

def setup(options):
    if os.environ.get("PMI_RANK") == options.get_string("other", "missing_on", "no")[-1]:
        raise FileNotFoundError(2, "No such file or directory", "on_one_rank.txt")
    return {key: options["other", key] for _, key in options.keys("other")} | {"calls": 0}

def execute(block, config):
    config["calls"] += 1
    if config["calls"] > config.get("after", 60):
        if config.get("fault") == "input":
            block["nz_source", "bin_1"] = np.ones(3)
        if config.get("fault") == "block":
            block._delete_section("shifts")
            block["shifts", "bias_1"] = np.ones((2, 2))
        while os.path.exists(config.get("wait_while", "")):
            time.sleep(0.01)
        config["threads"] = config.get("threads") or {
            own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"
        }
    kept = np.array([block["toy", "x"], block["toy", "y"]])[: config.get("points", 2)]
    data = np.full(len(kept), config.get("data", 0.0))
    block["likelihoods", "toy_like"] = -50 * float(np.sum((kept - data) ** 2))
    block["data_vector", "toy_theory"], block["data_vector", "toy_data"] = kept, data
    block["data_vector", "toy_inverse_covariance"] = 100 * np.eye(len(kept))
    return 0
"""
WHOLE_ROW = re.compile(rb"^[^#\n].*\n", re.MULTILINE)
QUICK = {"effective_samples": 200, "r_hat": 1.2, "seed": 1}


class Job:
    """A small pipeline with two of our modules, and the chain that it writes."""

    def __init__(self, folder):
        self.folder, self.chain = folder, folder / "chain.txt"
        (folder / "faulty_neighbour.py").write_text(OTHER_MODULE)
        values = "[toy]\nx = -1 0 1\ny = -1 0 1\n[shifts]\nbias_1 = 0.01\n"
        (folder / "values.ini").write_text(values)

    def settings(self, sampler, resume="F", **changes):
        folder, modules = self.folder, ROOT / "modules"
        smail = {"model": "smail", "alpha": 2.0, "beta": 1.5, "z0": 0.5, "z_max": 3.0, "nbin": 1}
        sections = {
            "runtime": {"sampler": sampler, "resume": resume, "verbosity": "quiet"},
            "output": {"filename": self.chain},
            "pipeline": {"modules": "nz other photoz", "values": folder / "values.ini"},
            "nz": {"file": modules / "shearlike_nz.py", **smail},
            "other": {"file": folder / "faulty_neighbour.py"},
            "photoz": {"file": modules / "shearlike_photoz.py", "bias_section": "shifts"},
            "emcee": {"walkers": 8, "samples": 12, "nsteps": 2},
            "metropolis": {"samples": 40, "nsteps": 20},
            "nautilus": {"n_live": 60, "n_networks": 0, "n_like_max": 200, "seed": 1},
            "multinest": {"live_points": 30, "max_iterations": 5000, "feedback": "F"},
            "polychord": {"live_points": 15, "num_repeats": 2, "base_dir": folder, "feedback": 0},
            "dali": QUICK | {"order": "fisher"},
            "hmc": QUICK | {"order": "fisher", "refit": "F", "chains": 8},
        }
        sections["runtime"]["import_samplers"] = modules / "shearlike_samplers.py"
        sections["polychord"]["polychord_outfile_root"] = "state"
        return changed(changed(Inifile(None), sections), changes)

    def run(self, sampler, resume="F", **changes):
        assert run_cosmosis(self.settings(sampler, resume, **changes)) == 0
        return self.chain.read_bytes()

    def command(self, sampler, *flags, **changes):
        with (self.folder / "job.ini").open("w") as stream:
            self.settings(sampler, **changes).write(stream)
        launcher = [BIN / "mpirun", "-n", "2"] if "--mpi" in flags else []
        return [*launcher, BIN / "cosmosis", self.folder / "job.ini", *flags]

    def fails(self, command, **more):
        """What the command prints, once it has failed and left no complete chain."""
        ended = subprocess.run(command, capture_output=True, text=True, timeout=120, **more)
        printed = ended.stdout + ended.stderr
        assert ended.returncode != 0, printed
        assert not any(b"#complete" in path.read_bytes() for path in self.folder.glob("chain*.txt"))
        return printed


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.mark.parametrize(
    ("sampler", "flags"),
    [
        ("multinest", []),
        ("polychord", []),
        ("emcee", ["--smp", "2"]),
        pytest.param("emcee", ["--mpi"], marks=needs_mpi),
    ],
)
def test_a_fault_ends_the_command_with_its_message(job, sampler, flags):
    fault = {"fault": "input", "after": 1 if "--smp" in flags else 40}
    printed = job.fails(job.command(sampler, *flags, other=fault))
    assert "[photoz]" in printed and "bin_1" in printed and "Traceback" not in printed, printed


@needs_mpi
def test_a_failure_to_set_up_on_one_rank_ends_them_all(job):
    printed = job.fails(job.command("emcee", "--mpi", other={"missing_on": "rank1"}))
    assert "on_one_rank.txt: No such file" in printed


def test_a_mistyped_option_prints_no_traceback(job):
    printed = job.fails(job.command("emcee", nz={"alpah": 2.0}))
    assert "Did you mean 'alpha'" in printed and "Traceback" not in printed


def test_a_chain_that_cannot_grow_stops_a_compiled_sampler(job):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    printed = job.fails(job.command("multinest"), preexec_fn=small_disk, env=environment)
    assert "Free some space" in printed and "Traceback" not in printed, printed


@pytest.mark.parametrize("sampler", ["emcee", "metropolis", "nautilus", "hmc", "polychord"])
@pytest.mark.parametrize("fault", ["input", "block"])
def test_a_python_program_gets_system_exit_and_carries_on(job, sampler, fault):
    with pytest.raises(SystemExit, match=r"\[photoz\]"):
        job.run(sampler, other={"fault": fault, "after": 30})
    assert b"#complete" not in job.chain.read_bytes()
    assert job.run("emcee").endswith(b"#complete=1\n")


def _posterior(point):
    return _posterior.pipeline.run_results(point).post


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fault_reaches_the_owner_of_a_pool(job):
    _posterior.pipeline = LikelihoodPipeline(
        job.settings("test", other={"fault": "input", "after": 5})
    )
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(InputError):
        pool.map_async(_posterior, np.zeros((9, 2))).get(timeout=60)


def test_smp_finishes_when_there_is_no_fault(job):
    subprocess.run(job.command("emcee", "--smp", "2", emcee={"samples": 2}), check=True)
    assert job.chain.read_bytes().endswith(b"#complete=1\n")


def test_a_second_run_stops_before_it_touches_a_running_chain(job):
    # CosmoSIS loses its own lock on a chain that it resumes.
    job.run("emcee", emcee={"samples": 2})
    (pause := job.folder / "pause").touch()
    command = job.command("emcee", resume="T", other={"wait_while": pause})
    with subprocess.Popen(command) as first:
        try:
            # The last line may be half written, so only whole ones are counted.
            while len(WHOLE_ROW.findall(job.chain.read_bytes())) < 40 and first.poll() is None:
                time.sleep(0.05)
            for sampler in ("emcee", "maxlike emcee", "dali"):
                with pytest.raises(SystemExit, match=r"chain\.txt: another run is writing"):
                    job.run(sampler)
            assert b"#complete" not in job.chain.read_bytes()
            LikelihoodPipeline(job.settings("emcee"))
            assert run_cosmosis(job.settings("test")) == 0
        finally:
            pause.unlink()
    assert first.returncode == 0 and np.loadtxt(job.chain).shape == (96, 4)
    assert not (job.folder / "chain.maxlike.txt").exists()


@pytest.mark.parametrize(
    ("sampler", "resume", "changes", "message"),
    [
        *((name, "T", {}, "cannot resume") for name in ("dali", "maxlike", "fisher", "multinest")),
        ("nautilus", "F", {"nautilus": {"resume": "T"}}, "cannot resume without"),
        ("metropolis", "T", {}, "not the chain that metropolis last wrote"),
        ("emcee", "T", {"emcee": {"walkers": 16}}, "walkers was 8"),
        ("hmc", "F", {"hmc": {"chain": 8}}, "Did you mean 'chains'"),
        ("emcee dali", "F", {"dali": {"order": "quartet"}}, "order"),
        ("dali", "F", {"dali": {"load": "absent.npz"}}, "no such file"),
    ],
)
def test_a_finished_chain_is_not_lost(job, sampler, resume, changes, message):
    finished = job.run("emcee")
    with pytest.raises(SystemExit, match=message):
        job.run(sampler, resume, **changes)
    assert job.chain.read_bytes() == finished


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*chain*") if path.stat().st_size}


@pytest.mark.parametrize(
    ("earlier", "sampler", "changes"),
    [
        ("emcee", "emcee", {"emcee": {"walkers": "many"}}),
        ("emcee", "maxlike", {"maxlike": {"method": "nelder-meat"}}),
        ("metropolis", "metropolis", {"metropolis": {"covmat": "absent.txt"}}),
        ("nautilus", "nautilus", {"nautilus": {"n_live": "many"}}),
        ("emcee", "emcee", {"other": {"fault": "input", "after": 4}}),
    ],
)
def test_a_run_that_fails_before_its_first_sample_loses_nothing(job, earlier, sampler, changes):
    job.run(earlier)
    before = contents(job.folder)
    with pytest.raises((Exception, SystemExit)):
        job.run(sampler, **changes)
    assert contents(job.folder) == before


@pytest.mark.parametrize("flags", [[], pytest.param(["--mpi"], marks=needs_mpi)])
def test_nor_does_a_command_with_a_bad_option(job, flags):
    job.run("emcee")
    before = contents(job.folder)
    command = job.command("emcee", *flags, emcee={"walkers": "many"})
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert ended.returncode != 0 and "many" in ended.stderr
    assert contents(job.folder) == before


def test_new_samples_replace_the_earlier_chain_even_through_a_link(job):
    job.chain.symlink_to(target := job.folder / "elsewhere.txt")
    job.run("emcee")
    with pytest.raises(SystemExit):
        job.run("emcee", other={"fault": "input", "after": 40})
    assert 0 < len(np.loadtxt(target)) < 96
    job.run("emcee")
    assert len(np.loadtxt(target)) == 96 and not list(job.folder.glob("*.earlier"))


def test_dali_saves_over_nothing_but_an_expansion(job):
    for _ in range(2):
        finished = job.run("dali", dali={"save": job.folder / "saved.npz"})
    np.savez(job.folder / "mocks.npz", mocks=np.ones((3, 3)))
    for other in (job.folder / "mocks.npz", job.folder / "values.ini", job.chain):
        before = other.read_bytes()
        with pytest.raises(SystemExit, match="is not a saved expansion"):
            job.run("dali", dali={"save": other})
        assert (other.read_bytes(), job.chain.read_bytes()) == (before, finished)


@pytest.mark.parametrize("sampler", ["nautilus", "emcee", "metropolis", "maxlike emcee"])
def test_only_the_same_posterior_is_resumed(job, sampler):
    """The data are noiseless, so that the likelihood at the start point is the same for any cut."""
    job.run(sampler)
    if sampler == "nautilus":
        job.chain.write_bytes(b"")  # as it is until nautilus has finished
    files = {path: path.read_bytes() for path in job.folder.glob("chain*")}
    (wider := job.folder / "wider.ini").write_text(
        (job.folder / "values.ini").read_text().replace("-1 0 1", "-1 0 2")
    )
    for changes in ({"other": {"data": 0.1}}, {"pipeline": {"values": wider}}):
        with pytest.raises(SystemExit, match="has changed since"):
            job.run(sampler, "T", **changes)
    if sampler == "nautilus":
        with pytest.raises(SystemExit, match="has changed since"):
            job.run(sampler, "T", other={"points": 1})
    assert files == {path: path.read_bytes() for path in files}
    longer = {"emcee": {"samples": 20}, "metropolis": {"samples": 60}}
    assert job.run(sampler, "T", **longer).count(b"#complete=1") == 1
    rows = {"nautilus": 200, "metropolis": 60}.get(sampler, 160)
    assert len(np.loadtxt(job.chain)) == rows


def test_the_record_of_a_run_is_made_within_its_priors(job):
    """Far outside them, a model may meet a fault that no sampler would have met."""
    (priors := job.folder / "priors.ini").write_text("[toy]\nx = gaussian 0 0.001\n")
    job.run("metropolis", pipeline={"priors": priors})
    record = resuming.run_of_state(job.folder / "chain.sampler_status")
    assert 0 < max(abs(x) for (x, _), _ in record.posteriors) < 0.001


def test_polychord_spares_the_state_of_another_unfinished_chain(job):
    finished = job.run("polychord")
    elsewhere = {"output": {"filename": job.folder / "second.txt"}}
    job.chain.write_bytes(b"")
    with pytest.raises(SystemExit, match=r"unfinished chain .*chain\.txt would resume"):
        job.run("polychord", **elsewhere)
    with pytest.raises(SystemExit, match=r"state\.resume: the pipeline has changed"):
        job.run("polychord", "T", other={"points": 1})
    job.chain.write_bytes(finished)
    assert job.run("polychord", **elsewhere) == finished


def test_the_guard_holds_with_only_our_samplers(job):
    alone = {"pipeline": {"modules": "other"}}
    finished = job.run("emcee", **alone)
    ended = subprocess.run(job.command("dali", resume="T", **alone), capture_output=True, text=True)
    assert (ended.returncode, job.chain.read_bytes()) == (1, finished)
    assert "dali cannot resume" in ended.stderr and "Traceback" not in ended.stderr


def test_hmc_resumes_a_chain_with_commas(job):
    commas = {"output": {"delimiter": ","}}
    text = job.run("hmc", **commas)
    whole = np.loadtxt(job.chain, delimiter=",")
    job.chain.write_bytes(text[: len(text) * 2 // 3])
    with pytest.raises(SystemExit, match="has changed since"):
        job.run("hmc", "T")
    job.run("hmc", "T", **commas)
    np.testing.assert_allclose(np.loadtxt(job.chain, delimiter=","), whole, rtol=1e-9)


@given(st.integers(1, 119), st.sampled_from(["\t", ",", "|"]))
def test_a_chain_cut_anywhere_gives_only_whole_rows(tmp_path_factory, length, delimiter):
    rows = "".join(f"{n}.25{delimiter}-{n}.75\n" for n in range(9))
    text = f"#x{delimiter}post\n#sampler=emcee\n{rows}"
    (path := tmp_path_factory.mktemp("cut") / "chain.txt").write_text(text[:length])
    whole = range(max(text[:length].count("\n") - 2, 0))
    expected = [([n + 0.25], -n - 0.75) for n in whole][-3:]
    assert resuming.run_of_chain(path, delimiter, 1).posteriors == expected
    resuming.mark_unfinished(path)
    assert path.read_text() == text[: text[:length].rfind("\n") + 1]


def blas_threads():
    return {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}


@pytest.mark.skipif("OPENBLAS_NUM_THREADS" in os.environ, reason="the threads are chosen")
def test_blas_has_one_thread_while_sampling_and_the_user_s_number_otherwise(job):
    with threadpool_limits(2, "blas"):
        pipeline = LikelihoodPipeline(job.settings("emcee"))
        pipeline.run_results([0.0, 0.0])
        assert blas_threads() == {2}
        run_cosmosis(job.settings("emcee"), pipeline=pipeline)
        assert (pipeline.modules[1].data["threads"], blas_threads()) == ({1}, {2})
        with pytest.raises(KeyError), one_blas_thread():
            with one_blas_thread():
                assert blas_threads() == {1}
            raise KeyError(blas_threads())
        assert blas_threads() == {2}
