"""`Report`: from chains to the numbers, figures and table of a paper."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import shearlike
from shearlike.analysis.analysis import Analysis
from shearlike.errors import InputError, blame, check_count
from shearlike.formats.data import read_data
from shearlike.formats.shipped import shipped_root
from shearlike.jobs.batches import each_on_a_core
from shearlike.jobs.folders import check_folder
from shearlike.jobs.threads import one_blas_thread
from shearlike.messages import quiet, say
from shearlike.posterior.chain import Chain
from shearlike.reports import report_text
from shearlike.reports.contours import triangle
from shearlike.reports.fit_figure import fit_figure
from shearlike.reports.latex import latex_tables
from shearlike.reports.named_chains import Given, listed, named_chains
from shearlike.reports.page import png, save, save_json, save_page
from shearlike.reports.summary import can_be_drawn, plotted
from shearlike.reports.whiskers import whisker_figure
from shearlike.results.b_modes import b_modes_of
from shearlike.results.chain_result import ChainResult, Pipeline, examine
from shearlike.results.citations import METHODS, Citation
from shearlike.results.comparison import (
    Comparison,
    Entry,
    Quoted,
    compare,
    compare_with_quoted,
    dependence,
)
from shearlike.results.curves import FittedCurves
from shearlike.vectors.measurement import Measurement

FILES = PAGE, SUMMARY, TABLE = "report.html", "summary.json", "table.tex"
SUMMARY_FORMAT = 1
MOST_CHAINS, MOST_CONTOURS = 100, 4
FEWEST_SIMULATIONS, MOST_SIMULATIONS = 100, 100_000


class Report:
    """The constraints, goodness of fit, evidence and tension of one or more chains.

    It holds the numbers that `shearlike report` writes. Print it for a summary, and call `save`
    for the page, the JSON file and the LaTeX table.

    Parameters
    ----------
    chains : path, Chain, or a list or dict of them
        The keys of a dict name the chains. Each is compared with the first. The goodness of fit
        needs the model: a chain from `Analysis.sample` brings its analysis, and a file's is set up
        again from its header. Pass any other chain as a pair, `(chain, analysis)`.
    quoted : str or list of str
        Values from the literature to compare with, such as "Planck: S_8 = 0.834 +- 0.016".
    b_modes : path, Measurement, or a list of them
        The first chain's B modes with their covariance, if they are not in its data file.
    independent : bool, optional
        Whether the chains' data are independent, as a tension requires. By default they are taken
        to be, unless their values, n(z) or files show otherwise.
    simulations : int
        How many simulated data sets are fitted to calibrate the p-values.
    seed : int
        The seed of those simulations.
    fit : bool
        False leaves out whatever needs the model.
    run_modules : bool
        Allow a file's pipeline to run modules that are not shearlike's.

    Attributes
    ----------
    chains : list of ChainResult
        For each chain: `constraints`, `chi2`, `points`, `effective_parameters`, `p_value`,
        `tests`, `log_evidence` and `citations`.
    comparisons : list of Comparison
        For each pair: `shift`, `tension`, `shared_tension` and `log_bayes_factor`.

    Examples
    --------
    >>> report = Report(analysis.sample(), quoted="Planck: S_8 = 0.834 +- 0.016")  # doctest: +SKIP
    >>> report.chains[0].p_value, report.comparisons[0].tension  # doctest: +SKIP
    >>> report.save("paper")  # doctest: +SKIP
    """

    def __init__(
        self,
        chains: Given | Sequence[Given] | Mapping[str, Given],
        *,
        quoted: str | Sequence[str] = (),
        b_modes: str | Path | Measurement | Sequence[str | Path | Measurement] = (),
        independent: bool | None = None,
        simulations: int = 2000,
        seed: int = 0,
        fit: bool = True,
        run_modules: bool = False,
    ) -> None:
        check_count("simulations", simulations, least=FEWEST_SIMULATIONS)
        check_count("seed", seed, least=0)
        if simulations > MOST_SIMULATIONS:
            raise InputError(f"simulations = {simulations}: the limit is {MOST_SIMULATIONS}.")
        self.quoted = list(map(Quoted.parse, listed(quoted)))
        null_data = list(map(_b_modes, listed(b_modes)))
        named = named_chains(chains, most=MOST_CHAINS)
        for value in self.quoted:
            if not any(value.parameter in chain for chain, _ in named.values()):
                raise InputError(
                    f"no chain has '{value.parameter}', which is quoted. Check its name."
                )
        if fit:
            say(f"Finding each best fit, and fitting {simulations} simulated data sets.")
        options = {"simulations": simulations, "seed": seed}
        job = partial(_examine, list(named.items()), null_data, fit, run_modules, options)
        with one_blas_thread():
            found = each_on_a_core(job, len(named))
            self._entries = [
                Entry(chain, result, provenance)
                for (chain, _), (result, provenance, _) in zip(named.values(), found, strict=True)
            ]
            self.comparisons = self._compared(independent)
        self.chains: list[ChainResult] = [entry.result for entry in self._entries]
        self._curves: list[list[FittedCurves]] = [curves for _, _, curves in found]

    def __str__(self) -> str:
        return report_text.summary(self.chains, self.comparisons)

    def __repr__(self) -> str:
        return f"<Report of {', '.join(chain.name for chain in self.chains)}>"

    @property
    def failures(self) -> list[str]:
        """A sentence for each test of convergence that some chain fails."""
        return [f"{e.result.name}: {text}" for e in self._entries for text in e.chain.failures]

    @property
    def citations(self) -> list[Citation]:
        """The papers that the chains' data and methods should cite."""
        cited = [citation for chain in self.chains for citation in chain.citations]
        if any(x.tension is not None or x.shared_tension is not None for x in self.comparisons):
            cited.append(METHODS["tension"])
        return list(dict.fromkeys(cited))

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write report.html, summary.json and table.tex in a folder, and return the page's path."""
        folder = Path(folder)
        check_folder(folder, FILES, overwrite=overwrite)
        pictures = self._pictures()
        summary = {
            "format": SUMMARY_FORMAT,
            "shearlike": shearlike.__version__,
            "chains": self.chains,
        }
        save_json(folder / SUMMARY, summary | {"comparisons": self.comparisons})
        save(folder / TABLE, latex_tables(self._entries).encode())
        save_page(
            folder / PAGE,
            "report.html",
            pictures,
            report=self,
            text=report_text,
            figures=[[curves.name for curves in of_chain] for of_chain in self._curves],
            version=shearlike.__version__,
        )
        return folder / PAGE

    def _compared(self, independent: bool | None) -> list[Comparison]:
        """Each chain with the first, any other independent pairs, and each with what is quoted."""
        entries, comparisons = self._entries, []
        for first, second in combinations(entries, 2):
            reason = dependence(first, second, independent)
            if first is entries[0] or not reason:
                comparisons.append(compare(first, second, reason))
        literature = (compare_with_quoted(e, value) for value in self.quoted for e in entries)
        return comparisons + [comparison for comparison in literature if comparison]

    def _pictures(self) -> dict[str, bytes]:
        drawings = {
            "contours": self._contours,
            "whiskers": partial(whisker_figure, self.chains, self.quoted),
        }
        for n, of_chain in enumerate(self._curves):
            drawings |= {f"fit {n} {x.name}": partial(fit_figure, x) for x in of_chain}
        pictures = each_on_a_core(partial(_drawn, list(drawings.values())), len(drawings))
        return {name: picture for name, picture in zip(drawings, pictures, strict=True) if picture}

    def _contours(self) -> Any:
        entries = self._entries[: 1 if len(self._entries) > MOST_CONTOURS else None]
        chains = {e.result.name: e.chain for e in entries if can_be_drawn(e.result.name, e.chain)}
        if not chains:
            return None
        try:
            names = plotted(chains, ())
        except InputError:  # they have no parameter in common
            names = plotted(chains := dict([next(iter(chains.items()))]), ())
        samples = [chain.to_getdist(names) for chain in chains.values()]
        titles = list(chains) if len(self._entries) > 1 else []
        return triangle(samples, titles, samples[0].paramNames.list())


def _drawn(drawings: list[Any], number: int) -> bytes | None:
    figure = drawings[number]()
    return None if figure is None else png(figure)


def _b_modes(given: str | Path | Measurement) -> Measurement:
    with blame("b_modes" if isinstance(given, Measurement) else given):
        return b_modes_of(given if isinstance(given, Measurement) else read_data(given))


def _examine(
    runs: list[tuple[str, tuple[Chain, Analysis | None]]],
    b_modes: list[Measurement],
    fit: bool,
    run_modules: bool,
    options: dict[str, int],
    number: int,
) -> Any:
    name, (chain, analysis) = runs[number]
    with blame(chain.metadata.get("files", name)), quiet():
        pipeline = _pipeline(chain, analysis, fit=fit, run_modules=run_modules)
        return examine(name, chain, pipeline, b_modes=() if number else b_modes, **options)


def _pipeline(chain: Chain, analysis: Analysis | None, *, fit: bool, run_modules: bool) -> Pipeline:
    """Whatever can be known of how the chain was made."""
    pipeline = Pipeline(analysis, analysis.row.parameters if analysis else ())
    if chain.settings.get("params"):
        from shearlike.plugin import pipelines  # only this needs CosmoSIS

        with suppress(InputError):  # opening the pipeline says what is wrong
            pipeline = replace(pipeline, modules=pipelines.recorded_modules(chain))
            pipeline = replace(pipeline, parameters=pipelines.recorded_parameters(chain))
    if not fit:
        return replace(pipeline, absence="the fit was turned off.")
    if analysis is not None:
        return pipeline
    if not chain.settings.get("params"):
        return replace(pipeline, absence="the chain does not record its pipeline.")
    try:
        opened = pipelines.open_chain(chain, shipped_root() / "modules", run_others=run_modules)
        return replace(pipeline, analysis=opened.analysis())
    except InputError as error:
        return replace(pipeline, absence=f"its pipeline could not be set up: {error}")
