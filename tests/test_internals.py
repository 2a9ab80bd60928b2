"""One test for each private part of CosmoSIS that we use, so that a change there is noticed."""

import contextlib
import multiprocessing
import subprocess
import sys
from functools import partial
from pathlib import Path

import cosmosis.main
import numpy as np
import pytest
from cosmosis import Inifile, LikelihoodPipeline, run_cosmosis
from cosmosis.datablock import DataBlock
from cosmosis.output import TextColumnOutput
from cosmosis.runtime.process_pool import Pool

from shearlike.errors import InputError
from shearlike.plugin import internals
from support.pipelines import changed, foreign


def test_numbers_are_added_but_never_replaced():
    block = DataBlock()
    block["s", "old"] = 1.0
    assert internals.add_numbers(block, "s", {"old": 2.0, "new": 3.0}) == ["old"]
    assert (block["s", "old"], block["s", "new"]) == (1.0, 3.0)


def test_only_a_floating_point_value_is_read_as_one():
    block = DataBlock()
    block["s", "zero"], block["s", "half"], block["s", "text"] = 0.0, 0.5, "one"
    found = [internals.read_double(block, "s", name) for name in ("zero", "half", "text", "absent")]
    assert found == [0.0, 0.5, None, None]


def test_scalars_keep_their_types_and_replace_older_ones():
    block = DataBlock()
    block["s", "count"] = 1
    values = {"count": 2, "flag": True, "number": 0.5, "text": "xi"}
    internals.write_scalars(block, "s", values)
    for name, value in values.items():
        assert block["s", name] == value and type(block["s", name]) is type(value)


def test_rows_are_written_and_replaced():
    block = DataBlock()
    block["s", "a"] = np.zeros(7)
    internals.write_rows(block, "s", ["a", "b"], [[1, 2, 3], [4, 5, 6]])
    assert [block["s", name].tolist() for name in "ab"] == [[1, 2, 3], [4, 5, 6]]


def test_rows_are_read_if_equally_long():
    block = DataBlock()
    block["s", "a"], block["s", "b"], block["s", "c"] = np.ones(2), np.zeros(2), np.ones(3)
    assert internals.read_rows(block, "s", ["b", "a"]).tolist() == [[0, 0], [1, 1]]
    with pytest.raises(InputError, match="'c' in shape"):
        internals.read_rows(block, "s", ["a", "c"])


def test_existing_keys_are_told_from_missing_ones():
    block = DataBlock()
    block["s", "a"] = 1
    assert internals.which_exist(block, "s", ["a", "b"]) == [True, False]


def test_a_section_is_deleted_if_it_is_there():
    block = DataBlock()
    block["kept", "a"] = block["dropped", "a"] = 1
    for _ in range(2):
        internals.delete_section(block, "dropped")
        assert block.sections() == ["kept"]


def test_the_access_log_names_what_was_read():
    block = DataBlock()
    block["S", "Read"] = block["S", "unread"] = 1.0
    assert block["S", "Read"] == 1.0
    assert internals.parameters_read(block) == {("s", "read")}


def test_a_section_has_the_types_that_a_module_gets():
    ini = Inifile.from_lines(["[s]", "count = 2", "number = 0.5", "flag = T", "text = xi"])
    expected = {"count": 2, "number": 0.5, "flag": True, "text": "xi"}
    assert internals.typed_section(ini, "s") == expected


@pytest.fixture
def observer(tmp_path):
    """A pipeline that lists one module twice. The module notes what it sees during set-up."""
    module = tmp_path / "observer_module.py"
    module.write_text(
        "from shearlike.plugin import internals\n"
        "def setup(options):\n"
        "    pipeline, position = internals.module_being_set_up()\n"
        "    functions = [internals.execute_function(m) for m in pipeline.modules]\n"
        "    return pipeline, position, functions == [execute, execute]\n"
        "def execute(block, config):\n"
        "    return 0\n"
    )
    ini = Inifile.from_lines(["[pipeline]", "modules = twice twice", "[twice]", f"file = {module}"])
    return LikelihoodPipeline(ini, values=Inifile.from_lines(["[p]", "x = 0 0.5 1"]))


def test_a_module_finds_its_pipeline_and_position(observer):
    assert [module.data[:2] for module in observer.modules] == [(observer, 0), (observer, 1)]
    assert internals.module_being_set_up() is None


def test_a_module_s_function_is_known_before_and_after_its_set_up(observer):
    assert [module.data[2] for module in observer.modules] == [True, True]


def test_a_resumed_chain_is_found_and_cut(tmp_path):
    path = tmp_path / "chain.txt"
    path.write_text("#x\n1\n2.")
    output = TextColumnOutput(str(tmp_path / "chain"), resume=True)
    assert internals.chain_path(output) == path
    internals.truncate_chain(output, len("#x\n1\n"))
    output.add_column("x", int)
    output.parameters(3)
    output.close()
    assert path.read_text() == "#x\n1\n3\n"


def test_options_may_hold_any_letter():
    internals.allow_any_text()
    ini = Inifile.from_lines(["[s]", "data_file = données/ξ.fits"])
    assert internals.typed_section(ini, "s") == {"data_file": "données/ξ.fits"}


STEPS = ("open", "configure", "sample")


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Runs a Gaussian, and gives each step of the run that `intercept_runs` was called at."""
    module = tmp_path / "gaussian_module.py"
    module.write_text(
        "def execute(block):\n"
        "    block['likelihoods', 'g_like'] = -50 * (block['p', 'x'] ** 2 + block['p', 'y'] ** 2)\n"
        "    return 0\n"
    )
    (tmp_path / "values.ini").write_text("[p]\nx = -1 0 1\ny = -1 0 1\n")
    lines = f"""[output]\nfilename = {tmp_path}/out/c.txt
        [pipeline]\nmodules = g\nvalues = {tmp_path}/values.ini\n[g]\nfile = {module}
        [emcee]\nwalkers = 6\nsamples = 2\nnsteps = 2\n[metropolis]\nsamples = 4\nnsteps = 4
        [nautilus]\nn_live = 60\nn_networks = 0\nn_like_max = 100
        [multinest]\nlive_points = 20\nmax_iterations = 20\nmultinest_outfile_root = {tmp_path}/m_
        [polychord]\nlive_points = 10\nnum_repeats = 2\ntolerance = 0.5\nfeedback = 0
        base_dir = {tmp_path}\npolychord_outfile_root = p""".splitlines()
    (tmp_path / "toy.ini").write_text("\n".join(map(str.strip, lines)))
    for name in ("setup_output", "sampler_main_loop"):
        monkeypatch.setattr(cosmosis.main, name, getattr(cosmosis.main, name))

    def run(sampler, **more):
        steps = []

        def noted(name, run, step, output=None):
            steps.append((name, run, (tmp_path / "out").exists()))
            return step()

        internals.intercept_runs(*(partial(noted, name) for name in STEPS))
        run_cosmosis(str(tmp_path / "toy.ini"), override={("runtime", "sampler"): sampler}, **more)
        return steps

    return run


def test_a_run_is_intercepted_before_its_output_exists(toy):
    steps = toy("metropolis emcee")
    order = [(step, run.number) for step, run, _ in steps]
    assert order == [(step, number) for number in (0, 1) for step in STEPS]
    assert [opened for *_, opened in steps] == [False] + [True] * 5


def test_the_present_run_is_described(toy):
    run = toy("emcee")[0][1]
    assert (run.pipeline.nvaried, run.ini.get("runtime", "sampler")) == (2, "emcee")
    assert [sampler.name for sampler in run.samplers] == ["emcee"]
    assert (run.to_files, run.is_root, run.mpi, run.from_command) == (True, True, False, False)
    assert not toy("emcee", output="in_memory")[0][1].to_files
    assert internals.current_run() is None


def test_the_command_is_told_from_a_python_program(toy, tmp_path):
    (probe := tmp_path / "probe.py").write_text(
        "from shearlike.plugin.internals import current_run\n"
        "raise SystemExit(f'from the command: {current_run().from_command}')\n"
    )
    command = [Path(sys.executable).parent / "cosmosis", tmp_path / "toy.ini", "-p"]
    ended = subprocess.run([*command, f"g.file={probe}"], capture_output=True, text=True)
    assert "from the command: True" in ended.stderr


def test_cosmosis_s_own_refusals_are_told_from_bugs(toy, tmp_path):
    with pytest.raises(ValueError, match="Unknown sampler") as unknown:
        toy("hcm")
    (tmp_path / "gaussian_module.py").unlink()
    with pytest.raises(Exception, match="does not exist") as missing:
        toy("emcee")
    errors = [unknown.value, missing.value, ValueError("a bug")]
    assert list(map(internals.is_refusal_by_cosmosis, errors)) == [True, True, False]


def test_the_names_of_a_run_s_chains_are_foreseen(toy, tmp_path):
    run = toy("emcee test metropolis emcee emcee")[0][1]
    foreseen = [path for number in range(5) for path in internals.chain_paths(run, number)]
    assert sorted(foreseen) == sorted((tmp_path / "out").glob("*.txt")) and len(foreseen) == 4


@pytest.mark.parametrize("sampler", ["metropolis", "nautilus", "multinest", "polychord"])
def test_the_file_that_a_sampler_resumes_from_is_foreseen(toy, sampler):
    assert internals.state_path(toy(sampler)[0][1], 0).is_file()


def test_the_compiled_samplers_are_those_with_callbacks():
    files = Path(cosmosis.samplers.__file__).parent.glob("*/*_sampler.py")
    with_callbacks = {path.parent.name for path in files if "CFUNCTYPE" in path.read_text()}
    assert with_callbacks == set(internals.COMPILED_SAMPLERS)


def test_the_lock_on_another_process_s_chain_is_seen(tmp_path):
    fork = multiprocessing.get_context("fork")
    opened, seen = fork.Event(), fork.Event()

    def write():
        with contextlib.closing(TextColumnOutput(str(tmp_path / "chain.txt"))):
            opened.set()
            seen.wait(60)

    (writer := fork.Process(target=write)).start()
    opened.wait(60)
    while_running = internals.locked_by_cosmosis(tmp_path / "chain.txt")
    seen.set()
    writer.join()
    assert (while_running, internals.locked_by_cosmosis(tmp_path / "chain.txt")) == (True, False)


def test_the_first_block_that_is_complete_is_seen_once(tmp_path):
    body = "if block['toy', 'x'] < 0: return 1\nblock['likelihoods', 'toy_like'] = 0.0"
    sections = {"pipeline": {"modules": "toy"}, "toy": foreign(tmp_path, "toy", body)}
    values = changed(Inifile(None), {"toy": {"x": "-1 0 1"}})
    pipeline, seen = LikelihoodPipeline(changed(Inifile(None), sections), values=values), []
    internals.after_first_evaluation(pipeline, lambda block: seen.append(block["toy", "x"]))
    for x in (-0.5, 0.25, 0.75):
        pipeline.run_results([x])
    assert seen == [0.25]


def test_a_run_under_smp_can_finish(toy, tmp_path):
    internals.let_smp_finish(pool := Pool(2))
    toy("emcee", pool=pool)
    assert (tmp_path / "out/c.txt").read_text().endswith("#complete=1\n")
