"""Pipelines that we open ourselves: from an ini file, from text, or from a chain's header."""

import contextlib
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from cosmosis import Inifile, LikelihoodPipeline, logs
from cosmosis.runtime.parameter import Parameter as CosmosisParameter

from shearlike.analysis.analysis import Analysis
from shearlike.errors import InputError, blame
from shearlike.formats.files import PARSING_ERRORS, existing, reading
from shearlike.formats.ini import ini_value
from shearlike.jobs.threads import one_blas_thread
from shearlike.messages import quiet
from shearlike.options import as_text
from shearlike.plugin.module import prepared_row, row_of
from shearlike.plugin.others import PipelineRow, parameters_of
from shearlike.posterior.chain import Chain
from shearlike.stages.parameters import Parameter
from shearlike.stages.row import StageRow


class OpenPipeline(LikelihoodPipeline):  # type: ignore[misc]
    """Its modules are set up, but our stages in `row` wait, so that a command can change them."""

    prepares_itself = True

    def __init__(self, reopen: Callable[[], "OpenPipeline"], ini: Inifile, **files: Any) -> None:
        level = logs.get_level()
        logs.set_verbosity("muted")
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                super().__init__(ini, **files)
        finally:
            logs.set_level(level)
        self.row, self._reopen = row_of(self), reopen

    def analysis(self) -> Analysis:
        """Prepare the stages, which checks the inputs."""
        analysis = analysis_of(self)
        if isinstance(analysis.row, PipelineRow):
            analysis.row.reopen = partial(_reopened_row, self._reopen)
        return analysis


def _reopened_row(reopen: Callable[[], OpenPipeline]) -> StageRow:
    with quiet():
        return reopen().analysis().row


def analysis_of(pipeline: Any) -> Analysis:
    """Any CosmoSIS pipeline as an `Analysis`. If it can, that runs the stages without a block."""
    with one_blas_thread():
        row = prepared_row(pipeline)
        names = pipeline.output_names()[len(row.varied) :]
        derived = [(key[0], key[1]) for key in (name.lower().split("--", 1) for name in names)]
        if not isinstance(row, PipelineRow):
            state = row.run(row.start) if derived else None
            chosen = pipeline.options.get("pipeline", "likelihoods", fallback=None) is not None
            if chosen or pipeline.shortcut_module or (state and set(derived) - set(state.numbers)):
                survey, row = row.survey, PipelineRow(row.stages, pipeline)
                row.survey = survey
    return Analysis.of_row(row, derived)


def open_ini(path: Path, override: Mapping[str, Mapping[str, Any]] | None = None) -> OpenPipeline:
    """A pipeline file, with options replaced by section. None removes an option."""
    with reading(path, "a CosmoSIS ini file") as file, contextlib.redirect_stdout(io.StringIO()):
        ini = Inifile(str(file))
        for section, options in (override or {}).items():
            values = {key: "" if x is None else ini_value(as_text(x)) for key, x in options.items()}
            ini.read_dict({section: values})
        root = Path(ini.get("runtime", "root", fallback="."))
        modules = [root / ini.get(name, "file") for name in ini.get("pipeline", "modules").split()]
        listed = [
            ini.get("pipeline", "values"),
            *ini.get("pipeline", "priors", fallback="").split(),
        ]
        for needed in (*modules, *listed):
            existing(needed)
    with blame(path):
        return OpenPipeline(partial(open_ini, path, override), ini)


def open_texts(params: str, values: str, priors: str, only: Sequence[str] = ()) -> OpenPipeline:
    """The pipeline whose three ini files have this text, with `only` some parameters varied."""
    ini, *files = (Inifile.from_lines(text.splitlines()) for text in (params, values, priors))
    reopen = partial(open_texts, params, values, priors, only)
    spelled = {"--".join(key).lower(): key for key, _ in files[0]}
    varied = [spelled.get(name, name) for name in only]
    return OpenPipeline(reopen, ini, values=files[0], priors=files[1], only=varied)


def recorded_modules(chain: Chain) -> dict[str, dict[str, str]]:
    """The options of each module in a chain's header. No code is run."""
    with _from_header():
        ini = Inifile.from_lines(chain.settings["params"].splitlines())
        return {name: dict(ini.items(name)) for name in ini.get("pipeline", "modules").split()}


def recorded_parameters(chain: Chain) -> list[Parameter]:
    """The parameters in a chain's header, with their priors. No code is run."""
    with _from_header():
        values, priors = (
            Inifile.from_lines(chain.settings[name].splitlines()) for name in ("values", "priors")
        )
        parameters = CosmosisParameter.load_parameters(values, [priors])
        return parameters_of(SimpleNamespace(parameters=parameters, priors_files=[priors]))


@contextlib.contextmanager
def _from_header() -> Iterator[None]:
    try:
        yield
    except PARSING_ERRORS as error:
        raise InputError(f"its header is damaged ({error}). Pass an unedited chain.") from error


def open_chain(chain: Chain, modules: Path, *, run_others: bool) -> OpenPipeline:
    """The pipeline in a chain's header, with our own modules taken from the folder `modules`.

    A chain may come from anyone, so any other code that it names needs `run_others`.
    """
    with _from_header():
        ini = Inifile.from_lines(chain.settings["params"].splitlines())
        files = {name: ini.get(name, "file") for name in ini.get("pipeline", "modules").split()}
    root = Path(ini.get("runtime", "root", fallback="."))
    for name, file in files.items():
        if (ours := modules / f"{Path(file).stem}.py").is_file():
            ini.set(name, "file", ini_value(ours))
            for option in ("setup", "function", "cleanup"):
                ini.remove_option(name, option)
        elif not run_others:
            raise InputError(
                f"it names the module {file}, which is not shearlike's. If you trust that code, "
                "pass --run-modules."
            )
        elif not (root / file).exists():
            raise InputError(
                f"there is no {root / file}. Run this from where the chain was started."
            )
    ini.write(params := io.StringIO())
    texts = (chain.settings[name] for name in ("values", "priors"))
    return open_texts(params.getvalue(), next(texts), next(texts), chain.names[: chain.varied])
