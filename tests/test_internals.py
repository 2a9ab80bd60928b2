"""One test for each private part of CosmoSIS that we use, so that a change there is noticed."""

import numpy as np
import pytest
from cosmosis import Inifile, LikelihoodPipeline
from cosmosis.datablock import DataBlock
from cosmosis.output import TextColumnOutput

from shearlike.errors import InputError
from shearlike.plugin import internals


def test_numbers_are_added_but_never_replaced():
    block = DataBlock()
    block["s", "old"] = 1.0
    assert internals.add_numbers(block, "s", {"old": 2.0, "new": 3.0}) == ["old"]
    assert (block["s", "old"], block["s", "new"]) == (1.0, 3.0)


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
