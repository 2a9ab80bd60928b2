"""Every use of a part of CosmoSIS that is private or undocumented. Each has a test of its own.

Values and arrays go in and out of a datablock through CosmoSIS's C interface, because DataBlock's
own methods spend several microseconds converting each value. For the 165 keys of a ten-bin
analysis that is many times the cost of the physics.
"""

import inspect
import os
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from ctypes import CFUNCTYPE, addressof, c_char_p, c_double, c_int, c_void_p, cast
from functools import partial, wraps
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import cosmosis.main
import numpy as np
from cosmosis.datablock import BlockError, DataBlock
from cosmosis.datablock.cosmosis_py import lib
from cosmosis.output import OutputBase, output_registry
from cosmosis.runtime.module import SetupError
from cosmosis.runtime.mpi_pool import MPIPool
from cosmosis.runtime.pipeline import LikelihoodPipeline, config_to_block

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array

# They call the pipeline from C or Fortran, through which no exception can pass.
COMPILED_SAMPLERS = ("minuit", "multinest", "polychord")


def _by_address(name: str, *extra: type) -> Any:
    """The C function, declared to take an array by its address."""
    signature: Any = CFUNCTYPE(c_int, c_void_p, c_char_p, c_char_p, c_void_p, *extra, c_int)
    return cast(getattr(lib, f"c_datablock_{name}"), signature)


_put = _by_address("put_double_array_1d")
_replace = _by_address("replace_double_array_1d")
_get = _by_address("get_double_array_1d_preallocated", c_void_p)
_PUT_SCALAR = {
    bool: lib.c_datablock_put_bool,
    int: lib.c_datablock_put_int,
    float: lib.c_datablock_put_double,
}


def read_double(block: DataBlock, section: str, name: str) -> float | None:
    """A floating-point value, or None if there is none of that name."""
    value = c_double()
    failed = lib.c_datablock_get_double(block._ptr, section.encode(), name.encode(), value)
    return None if failed else value.value


def add_numbers(block: DataBlock, section: str, values: Mapping[str, float]) -> list[str]:
    """Store those that the section lacks, and name the others."""
    pointer, place, put = block._ptr, section.encode(), _PUT_SCALAR[float]
    return [name for name, value in values.items() if put(pointer, place, name.encode(), value)]


def write_scalars(block: DataBlock, section: str, values: Mapping[str, Any]) -> None:
    """Store each value under its name, in place of any that is there."""
    pointer, place = block._ptr, section.encode()
    for name, value in values.items():
        if isinstance(value, str):
            stored = not lib.c_datablock_put_string(pointer, place, name.encode(), value.encode())
        else:
            put = _PUT_SCALAR.get(type(value))
            stored = put is not None and not put(pointer, place, name.encode(), value)
        if not stored:
            block[section, name] = value


def write_rows(block: DataBlock, section: str, names: Iterable[str], rows: Any) -> None:
    """Store each row under its name, in place of any that is there."""
    table = np.ascontiguousarray(rows, dtype=float)
    pointer, place, width = block._ptr, section.encode(), table.shape[1]
    start = table.ctypes.data
    for name, offset in zip(names, range(0, table.nbytes, 8 * width), strict=True):
        arguments = (pointer, place, name.encode(), start + offset, width)
        if _put(*arguments) and (status := _replace(*arguments)):
            raise BlockError.exception_for_status(status, section, name)


def which_exist(block: DataBlock, section: str, names: Iterable[str]) -> list[bool]:
    """Whether the section has each of these keys."""
    pointer, place, exists = block._ptr, section.encode(), lib.c_datablock_has_value
    return [exists(pointer, place, name.encode()) for name in names]


def read_rows(block: DataBlock, section: str, names: Sequence[str]) -> Array:
    """A table of these arrays, which must be equally long."""
    pointer, place = block._ptr, section.encode()
    width = lib.c_datablock_get_array_length(pointer, place, names[0].encode())
    if width > 0:
        table, length = np.empty((len(names), width)), c_int()
        address, size = table.ctypes.data, addressof(length)
        for name in names:
            if _get(pointer, place, name.encode(), address, size, width) or length.value != width:
                break
            address += 8 * width
        else:
            return table
    return _read_other_types(block, section, names)


def _read_other_types(block: DataBlock, section: str, names: Sequence[str]) -> Array:
    for name in names:
        if not block.has_value(section, name):
            raise InputError(f"'{section}' lacks '{name}'. Check the module that writes it.")
    rows = [np.atleast_1d(block[section, name]) for name in names]
    for name, row in zip(names, rows, strict=True):
        if row.shape != (len(rows[0]),):
            raise InputError(
                f"'{section}' has '{name}' in shape {row.shape}, where {len(rows[0])} values in a "
                "row are needed. Check the module that writes it."
            )
    return np.array(rows, dtype=float)


def delete_section(block: DataBlock, section: str) -> None:
    """Delete a section, if the block has it."""
    if block.has_section(section):
        block._delete_section(section)


def parameters_read(block: DataBlock) -> set[tuple[str, str]]:
    """Every (section, name) that some module has read from the block so far."""
    entries = map(block.get_log_entry, range(block.get_log_count()))
    return {(s.lower(), name.lower()) for kind, s, name, _ in entries if kind == "READ-OK"}


def typed_section(ini: Any, name: str) -> dict[str, Any]:
    """The options of one section of an `Inifile`, with the types that a module would be given."""
    block = config_to_block([name], ini)
    return {key: block[name, key] for _, key in block.keys(name)} if name in block else {}


def module_being_set_up() -> tuple[Any, int] | None:
    """The pipeline that is setting a module up, and the module's position in `pipeline.modules`.

    None outside set-up, and under a bare `Module.setup`.
    """
    if not LikelihoodPipeline.pipeline_being_set_up:
        return None
    pipeline = LikelihoodPipeline.pipeline_being_set_up[-1]
    name = LikelihoodPipeline.module_being_set_up[-1]
    named = [n for n, module in enumerate(pipeline.modules) if module.name == name]
    # A module may be listed twice. CosmoSIS gives each its `data` once it is set up.
    return pipeline, next((n for n in named if not hasattr(pipeline.modules[n], "data")), named[0])


def execute_function(module: Any) -> Any:
    """The function that CosmoSIS calls to run one of `pipeline.modules`, set up or not."""
    function = module.execute_function
    return getattr(module.library, function, None) if isinstance(function, str) else function


def after_first_evaluation(pipeline: Any, look_at: Callable[[DataBlock], None]) -> None:
    """Call `look_at` once, with the first block that has been through all the modules."""
    run = pipeline.run

    def watched(block: DataBlock) -> Any:
        if succeeded := run(block):
            look_at(block)
            pipeline.run = run
        return succeeded

    if not pipeline.shortcut_module:  # with which a call may skip modules
        pipeline.run = watched


def chain_path(output: Any) -> Path:
    """The file that a sampler's text output writes to."""
    return Path(output._filename)


def truncate_chain(output: Any, length: int) -> None:
    """Keep the first `length` bytes of a sampler's text output, and write on from there."""
    output._file.truncate(length)
    output._file.seek(length)


def allow_any_text() -> None:
    """Let options hold letters such as é. CosmoSIS reads text as UTF-8, but writes only ASCII."""

    def put_string(block: DataBlock, section: str, name: str, value: Any) -> None:
        try:
            text = str(value).encode()
        except UnicodeEncodeError:
            raise InputError(
                f"[{section}] {name}: this is not valid text in the present locale. Set "
                "PYTHONUTF8=1, or rename the file."
            ) from None
        if status := lib.c_datablock_put_string(block._ptr, section.encode(), name.encode(), text):
            raise BlockError.exception_for_status(status, section, name)

    DataBlock.put_string = put_string


class Run(NamedTuple):
    """A call of `run_cosmosis`, as far as it has got."""

    ini: Any
    pipeline: Any
    pool: Any
    samplers: list[Any]  # their classes, in the order in which they run
    number: int  # of the present sampler
    to_files: bool  # whether [output] says where the results go
    from_command: bool  # whether the process exists only for this run, as `cosmosis` does

    @property
    def mpi(self) -> bool:
        """Whether the run is shared among MPI ranks."""
        return isinstance(self.pool, MPIPool)

    @property
    def is_root(self) -> bool:
        """Whether this process directs the run."""
        return self.pool is None or bool(self.pool.is_master())


Step = Callable[[Run, Callable[[], None], Any], None]


def _frame_of_run() -> FrameType | None:
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    wanted = ("run_cosmosis", cosmosis.main.run_cosmosis.__code__.co_filename)
    return next((f for f in frames if (f.f_code.co_name, f.f_code.co_filename) == wanted), None)


def current_run() -> Run | None:
    """The call of `run_cosmosis` that we are inside, if any, from its local variables."""
    if (frame := _frame_of_run()) is None:
        return None
    local, caller = frame.f_locals, frame.f_back
    script = caller.f_back if caller and caller.f_globals is frame.f_globals else None
    return Run(
        local["ini"],
        local["pipeline"],
        local["pool"],
        local.get("sampler_classes", []),
        local.get("sampler_number", 0),
        to_files=local["output_original"] is None,
        from_command=bool(script and (not script.f_back or script.f_globals is frame.f_globals)),
    )


def is_refusal_by_cosmosis(error: BaseException) -> bool:
    """Whether CosmoSIS is turning the ini file down, as for an unknown sampler, with a message."""
    places = [frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)]
    from_run = type(error) is ValueError and places[-1:] in (["run_cosmosis"], ["setup_output"])
    return from_run or isinstance(error, SetupError)


def intercept_runs(
    open_output: Callable[[Run, Callable[[], Any]], Any], configure: Step, sample: Step
) -> None:
    """Step into `run_cosmosis` three times for each sampler.

    Each function is called in place of one of CosmoSIS's steps, and is given that step to call:
    `open_output(run, step)` opens the sampler's output and returns it, `configure(run, step,
    output)` reads the sampler's options, and `sample(run, step, output)` samples.
    """
    frame = _frame_of_run()  # `python -m cosmosis.main` has a copy of the module
    names = frame.f_globals if frame else vars(cosmosis.main)
    setup_output, loop = (inspect.unwrap(names[n]) for n in ("setup_output", "sampler_main_loop"))

    def through(replacement: Step, function: Callable[..., None]) -> Callable[..., None]:
        @wraps(function)
        def intercepted(sampler: Any, *arguments: Any, **named: Any) -> None:
            step, run = partial(function, sampler, *arguments, **named), current_run()
            return replacement(run, step, sampler.output) if run else step()

        return intercepted

    @wraps(setup_output)
    def opened(sampler_class: Any, *arguments: Any, **named: Any) -> Any:
        step, run = partial(setup_output, sampler_class, *arguments, **named), current_run()
        sampler_class.config = through(configure, inspect.unwrap(sampler_class.config))
        return open_output(run, step) if run else step()

    names.update(setup_output=opened, sampler_main_loop=through(sample, loop))


def chain_paths(run: Run, number: int) -> list[Path]:
    """The files that the run's sampler of this number writes its chain to."""
    sampler, name = run.samplers[number], run.ini.get("output", "filename", fallback="")
    kind = output_registry.get(run.ini.get("output", "format", fallback="text"))
    ending = getattr(kind, "FILE_EXTENSION", None)
    if not (run.to_files and sampler.needs_output and name and ending):
        return []
    if number < len(run.samplers) - 1:
        stem, extension = os.path.splitext(name)  # noqa: PTH122
        repeat = f".{run.samplers[:number].count(sampler)}" * (run.samplers.count(sampler) > 1)
        name = f"{stem}.{sampler.name}{repeat}{extension}"
    files = run.pool.size if run.pool and sampler.parallel_output else 1
    ranks = [f"_{rank + 1}" for rank in range(files if run.mpi else 1)] if files > 1 else [""]
    return [Path(f"{name.removesuffix(ending)}{rank}{ending}") for rank in ranks]


def state_path(run: Run, number: int) -> Path | None:
    """The file, other than its chain, that one of CosmoSIS's own samplers resumes from."""
    name, chains = run.samplers[number].name, chain_paths(run, number)
    root = run.ini.get(name, f"{name}_outfile_root", fallback="")
    if name == "polychord":
        return Path(f"{run.ini.get(name, 'base_dir', fallback='.')}/{root}.resume")
    if name == "multinest" and root:
        return Path(f"{root}resume.dat")
    if name in ("nautilus", "metropolis", "zeus", "poco") and chains:
        return chains[0].with_suffix(".sampler_status" + ".hdf5" * (name == "nautilus"))
    return None


def locked_by_cosmosis(path: Path) -> bool:
    """Whether another process has this chain open. CosmoSIS only looks after it has erased it."""
    if path.is_file():
        with path.open("r+b") as stream:
            try:
                OutputBase.lock_file(stream)
            except OSError as error:
                return isinstance(error, BlockingIOError | PermissionError)
    return False


def let_smp_finish(pool: Any) -> None:
    """Under --smp CosmoSIS crashes after sampling, as it adds up counts that were never kept."""
    pool.allreduce = lambda count: "unknown"
