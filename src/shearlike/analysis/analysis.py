"""`Analysis`: a posterior, built from Python objects or from an ini file."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from shearlike.analysis.function_model import VECTOR, FunctionStage
from shearlike.analysis.goodness import Goodness
from shearlike.analysis.like import LikeStage
from shearlike.analysis.options import LikeOptions
from shearlike.analysis.rescale import RescaleOptions, RescaleStage
from shearlike.errors import InputError, check_choice, suggestion
from shearlike.inference.best_fit import find_peak
from shearlike.inference.dali import expand
from shearlike.inference.dali_run import run_dali
from shearlike.inference.options import DaliOptions, HmcOptions
from shearlike.inference.prior import Prior
from shearlike.inference.problem import Outcome, Problem
from shearlike.inference.sampling import on_all_cores, run_to_convergence, warmed_up_hmc
from shearlike.jobs.batches import in_batches
from shearlike.jobs.threads import one_blas_thread
from shearlike.messages import labelled
from shearlike.numerics.arrays import Array
from shearlike.numerics.derivatives import secants, taylor
from shearlike.posterior.chain import Chain
from shearlike.stages.parameters import COSMOLOGY, Key, short_names
from shearlike.stages.prior import correlate, marginal_priors
from shearlike.stages.row import StageRow
from shearlike.stages.state import DATA_VECTOR, State
from shearlike.stages.survey import CovarianceModel, SurveyOptions
from shearlike.theory.model import ShearModel
from shearlike.vectors.ensemble import Ensemble
from shearlike.vectors.measurement import Measurement

Points = ArrayLike | Mapping[str, ArrayLike]
Sampler = Literal["hmc", "dali"]

DERIVED = [(COSMOLOGY, name) for name in ("omega_m", "sigma_8", "s_8")]


class Analysis:
    """A model, data, cuts, mocks, a likelihood and priors: everything that defines a posterior.

    Making one checks that they belong together, and prints the choices that were made. It can be
    pickled, and so sent to a pool of processes.

    Its methods take a point in parameter space either as an array of the k varied parameters, in
    the order of `parameters`, or as a dict by name. Those with the argument `points` also take n
    points at once, as an (n, k) array, and share them among all cores.

    Parameters
    ----------
    model : ShearModel or callable
        What predicts the data. A function of your own must take each parameter as a keyword, and
        return the theory for all of `data`.
    data : Measurement
        The p points to fit, usually with their covariance.
    priors : dict
        For each parameter, a number that fixes it, (lowest, highest) or (lowest, start, highest)
        for a flat prior, or a `Normal`. A tuple of names takes a `MultivariateNormal`.
    mocks : Ensemble or (N, p) array, optional
        Simulated data vectors, which then give the covariance and any non-Gaussian shape.
    rescale : str or dict, optional
        Reconcile the mocks with the theory: the `method` of the rescale module, or its options.
    survey : dict, optional
        The options of an ini file's [survey] section, such as `area`, `density` and `shape_noise`.
        They serve `analytic_covariance`, and the scaling of mocks to `survey_area`.
    **options
        Any option of the like module, such as `compression="moped"`, `density="edgeworth"`,
        `covariance_realizations=1000` or `angle_range_xim=(4, 300)`.

    Attributes
    ----------
    parameters : list of str
        The k varied parameters, in the order of every point and matrix. A name that two of them
        share is written `section--name`.
    start : (k,) array
        The point at which fits and chains start, and at which derivatives are taken by default.
    limits : (k, 2) array
        The lowest and highest value that the prior allows for each parameter.
    workers : int or None
        The most processes that `sample`, or a call with many points, may use. None allows all.

    Examples
    --------
    >>> data = read_data("xipm.fits").cut(xim=(4, 300))  # doctest: +SKIP
    >>> model = ShearModel(read_nz("xipm.fits"), data.layout, bin_average=True)  # doctest: +SKIP
    >>> priors = {"omega_m": (0.1, 0.6), "S_8": (0.1, 1.3), "h0": 0.7, "omega_b": 0.05, "n_s": 0.96}
    >>> Analysis(model, data, priors).sample().mean("S_8")  # doctest: +SKIP
    """

    def __init__(
        self,
        model: ShearModel | Callable[..., ArrayLike],
        data: Measurement,
        priors: Mapping[Any, Any],
        *,
        mocks: Ensemble | ArrayLike | None = None,
        rescale: str | Mapping[str, Any] | None = None,
        survey: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        if not (callable(model) and isinstance(data, Measurement) and isinstance(priors, Mapping)):
            raise InputError("Analysis takes a model, data from read_data, and a dict of priors.")
        if isinstance(model, ShearModel):
            (stages, parameters), derived = model.with_priors(marginal_priors(priors)), DERIVED
        else:
            function = FunctionStage(model, marginal_priors(priors))
            stages, parameters, derived = [function], function.parameters, []
            options["theory_vector"] = VECTOR
        if rescale is not None:
            chosen = {"method": rescale} if isinstance(rescale, str) else rescale
            stages.append(RescaleStage(RescaleOptions.parse(chosen), "rescale"))
        if isinstance(mocks, str | Path):
            raise InputError(f"mocks takes an ensemble or an array. Pass read_mocks('{mocks}').")
        if not (mocks is None or isinstance(mocks, Ensemble)):
            mocks = Ensemble(np.atleast_2d(np.asarray(mocks, dtype=float)))
        is_object = not isinstance(options.get("compression"), str)
        compression = options.pop("compression", None) if is_object else None
        like = LikeStage(LikeOptions.parse(options), "like", data, mocks, compression)
        groups, sampled = correlate(priors, parameters)
        row = StageRow([*groups, *stages, like], sampled)
        row.survey = None if survey is None else SurveyOptions.parse(survey)
        with one_blas_thread():
            row.prepare()
        derived = [key for key in derived if key not in {p.key for p in parameters}]
        derived += [p.key for group in groups for p in group.derived_parameters]
        self._adopt(row, [*derived, (DATA_VECTOR, f"{like.options.like_name}_chi2")])

    @classmethod
    def from_ini(
        cls, path: str | Path, override: Mapping[str, Mapping[str, Any]] | None = None
    ) -> "Analysis":
        """The analysis that `cosmosis path` would sample, which may have other people's modules.

        Relative paths start from the working directory, as they do for CosmoSIS. `override`
        replaces options by section, as in `{"like": {"compression": "moped"}}`.
        """
        from shearlike.plugin.pipelines import open_ini  # only this needs CosmoSIS

        return open_ini(Path(path), override or {}).analysis()

    @classmethod
    def of_row(cls, row: StageRow, derived: Sequence[Key]) -> Self:
        """The analysis of stages that are already prepared. Chains will record `derived`."""
        analysis = cls.__new__(cls)
        analysis._adopt(row, derived)
        return analysis

    def _adopt(self, row: StageRow, derived: Sequence[Key]) -> None:
        self.row, self.derived = row, list(derived)
        self.parameters, self.start, self.limits = short_names(row.varied), row.start, row.limits
        self.columns = ["--".join(key) for key in (*row.varied_keys, *derived)]
        self.workers: int | None = None

    def __repr__(self) -> str:
        stages = " ".join(stage.name for stage in self.row.stages)
        return f"<Analysis of {', '.join(self.parameters)}, through {stages}>"

    @property
    def likelihoods(self) -> dict[str, LikeStage]:
        """The likelihoods by name, each with its `data`, `covariance` and `likelihood`.

        There is one, called "shear", unless an ini file has several. Other codes' are not listed.
        """
        return {stage.options.like_name: stage for stage in self.row.of_type(LikeStage)}

    @property
    def data(self) -> Measurement:
        """The points that are fitted, after cuts and before compression."""
        if len(stages := list(self.likelihoods.values())) != 1:
            raise InputError(f"there are {len(stages)} sets of data. Choose among `likelihoods`.")
        return stages[0].data

    def theory(self, points: Points) -> Array:
        """Predict the p data points that are left after cuts, before any compression.

        One point gives shape (p,), and n points give (n, p). The prediction is NaN where the model
        does not exist. With several likelihoods, their vectors are joined in the order they run.
        """
        return np.asarray(self._at(partial(self._theories, self._theory_size), points))

    def log_likelihood(self, points: Points) -> Any:
        """ln L without its constant terms: a number for one point, or shape (n,) for n points.

        It is −∞ where the model does not exist, as for a negative density of dark matter.
        """
        return self._at(self._log_likelihoods, points)

    def log_prior(self, points: Points) -> Any:
        """ln of the normalised prior, which is −∞ outside the limits."""
        rows, single = self._as_rows(points)
        return float(self._prior(rows)[0]) if single else self._prior(rows)

    def log_posterior(self, points: Points) -> Any:
        """`log_prior` plus `log_likelihood`. The model is not run outside the prior."""
        return self._at(self._log_posteriors, points)

    def prior_transform(self, unit: ArrayLike) -> Array:
        """Map points of the unit cube to parameters that follow the prior, as nested samplers need.

        The result has the shape of `unit`, which is (k,) or (n, k).
        """
        cube = np.asarray(unit, dtype=float)
        columns = zip(self.row.varied, np.atleast_2d(cube).T.tolist(), strict=True)
        return np.array([p.quantiles(column) for p, column in columns]).T.reshape(cube.shape)

    def jacobian(self, point: Points | None = None) -> Array:
        """The (p, k) derivatives of `theory` at a point, or at the start.

        Each finite-difference step is divided by 3 until two successive estimates agree to 0.1%.
        """
        centre = self._one_point(point)
        size = np.abs(self.theory(centre))
        scale = size + (1e-3 * size.max() or 1.0)
        expansion = taylor(lambda points: self.theory(points) / scale, centre, self.limits, 1)
        return np.asarray((expansion.coefficients[1:] * scale).T)

    def fisher(self, point: Points | None = None, *, priors: bool = True) -> Array:
        """The (k, k) Fisher matrix at a point, or at the start.

        Its inverse approximates the covariance of the parameters. If the data's covariance comes
        from mocks, the errors are widened as a chain's would be. With `priors`, each Gaussian prior
        adds 1/σ², as in CosmoSIS's `fisher` sampler. Flat priors add nothing.
        """
        centre = self._one_point(point)
        with one_blas_thread():
            matrix = expand(self.problem(centre), 1, forecast=True).expansion.fisher()
        curvature = [
            getattr(parameter.prior, "sigma", np.inf) ** -2 for parameter in self.row.varied
        ]
        return np.asarray(matrix + priors * np.diag(curvature))

    def best_fit(self, start: Points | None = None) -> Array:
        """Climb from `start` to a peak of the posterior, and return that (k,) point."""
        with one_blas_thread():
            return find_peak(self.problem(self._one_point(start), needs_vectors=False))

    def goodness_of_fit(self, point: Points) -> dict[str, Goodness]:
        """A quick measure of how well the model fits at a point, such as the best fit.

        The result is a dict with an entry for each of `likelihoods`. Each entry has `chi2`,
        `degrees_of_freedom` and `signal_to_noise`, and prints as a sentence. For a calibrated
        p-value, use `Report`.
        """
        centre, fits = self._one_point(point), {}
        if (state := self.row.run(centre)) is None:
            raise InputError("the model fails at that point. Choose another.")
        per_range = self.row.prior_widths() / np.ptp(self.limits, axis=1)
        for name, stage in self.likelihoods.items():
            jacobian = secants(stage.predict, centre, self.limits).T * per_range
            fits[name] = Goodness.of(state.results[name], jacobian)
        return fits

    def analytic_covariance(
        self,
        point: Points | None = None,
        *,
        terms: str | Sequence[str] | None = None,
        **survey: Any,
    ) -> Array:
        """The (p, p) analytic covariance of `data` at a point such as the best fit, or the start.

        `terms` and `survey` are as for `ShearModel.covariance`. Any of the survey's options that
        are left out are those of the ini file's [survey] section, or of this analysis's `survey`.
        """
        layout, (like,) = self.data.layout, self.likelihoods.values()
        options = (
            self.row.survey.changed(**survey) if self.row.survey else SurveyOptions.parse(survey)
        )
        if (state := self.row.run(self._one_point(point))) is None:
            raise InputError("the model fails at that point. Choose another.")
        return CovarianceModel(self.row, state, like.fitted.only_suffix())(layout, options, terms)

    def sample(self, sampler: Sampler = "hmc", **options: Any) -> Chain:
        """Sample the posterior, on all cores, until the chain has converged.

        Parameters
        ----------
        sampler : {"hmc", "dali"}
            "hmc" is exact: it searches the prior for modes, and gives ln of the evidence as
            `chain.log_z`. "dali" samples an approximation to the likelihood, with far fewer calls.
        **options
            Those of the sampler's section in an ini file, such as `effective_samples=2000` for a
            shorter run, or `seed=1` for a repeatable one.

        Returns
        -------
        Chain
            It has a column for each varied and derived parameter, as in `chain["S_8"]`. Check
            `chain.converged`, since a run also ends when it reaches `max_samples`.
        """
        check_choice("sampler", sampler, Sampler)
        chosen = (HmcOptions if sampler == "hmc" else DaliOptions).parse(options)
        seed = secrets.randbits(32) if chosen.seed is None else chosen.seed
        with one_blas_thread():
            problem = self.problem(all_vectors=sampler == "dali")
        workers = chosen.workers or self.workers
        with labelled(sampler), one_blas_thread(), on_all_cores(problem, workers):
            if isinstance(chosen, DaliOptions):
                rows, ending = run_dali(problem, self.columns, chosen, seed)
            else:
                chains = warmed_up_hmc(problem, chosen, seed)
                ending, rows = run_to_convergence(chains, chosen), np.array(chains.rows)
        chain = Chain(
            self.columns,
            rows[..., :-2],
            rows[..., -1],
            limits=dict(zip(self.columns, map(tuple, self.limits.tolist()), strict=False)),
            varied=len(self.start),
            method=sampler,
            failures=[] if ending["converged"] else [ending["failure"]],
            fixed={"--".join(p.key): p.start for p in self.row.parameters if not p.is_varied},
            metadata={key: str(value) for key, value in (ending | {"seed": seed}).items()},
        )
        chain.analysis = self
        return chain

    def problem(
        self, start: Array | None = None, *, needs_vectors: bool = True, all_vectors: bool = False
    ) -> Problem:
        """This posterior as `inference` takes it.

        Expanding it needs the theory and covariance of one likelihood, or with `all_vectors` of
        each. Other people's likelihoods may not publish theirs.
        """
        point = self.start if start is None else np.asarray(start, dtype=float)
        if (state := self.row.run(point)) is None:
            raise InputError("the pipeline fails at the start point. Start elsewhere.")
        if not (parts := state.likelihoods(matrices=True)):
            raise InputError("the pipeline has no likelihood. Add one.")
        lacking = [name for name, part in parts.items() if part.precision is None]
        if needs_vectors and lacking and (all_vectors or len(lacking) == len(parts)):
            raise InputError(
                f"the likelihood '{lacking[0]}' does not write {lacking[0]}_theory and "
                f"{lacking[0]}_inverse_covariance to data_vector. Add them, or use another sampler."
            )
        return Problem(self.outcomes, self._prior, point, names=self.parameters)

    def outcomes(self, points: Array, matrices: bool = False) -> list[Outcome]:
        """ln L at each row, with the compressed theory and the derived parameters."""
        inside = np.isfinite(self._prior(points))
        states = iter(self.row.run_many(points[inside]))
        return [self._outcome(next(states) if usable else None, matrices) for usable in inside]

    def _outcome(self, state: State | None, matrices: bool) -> Outcome:
        if state is None:
            return Outcome(-np.inf, extras=np.full(len(self.derived), np.nan))
        parts = list(state.likelihoods(matrices=matrices).values())
        extras = np.array(state.derived(self.derived), dtype=float)
        if len(parts) == 1:
            return parts[0]._replace(extras=extras)
        total = sum(part.log_likelihood for part in parts)
        if not (parts := [part for part in parts if part.theory is not None]):
            return Outcome(total, extras=extras)
        theory = np.hstack(theories := [np.asarray(part.theory) for part in parts])
        if not matrices:
            return Outcome(total, theory, extras=extras)
        blocks = [
            np.zeros((len(vector),) * 2) if part.precision is None else part.precision
            for part, vector in zip(parts, theories, strict=True)
        ]
        vectors = [part.data for part in parts if part.data is not None]
        data = np.hstack(vectors) if len(vectors) == len(parts) else None
        return Outcome(total, theory, block_diag(*blocks), data, extras)

    @cached_property
    def _prior(self) -> Prior:
        return Prior(self.limits, [p.prior.log_density for p in self.row.varied if p.prior])

    @cached_property
    def _theory_size(self) -> int:
        if (state := self.row.run(self.start)) is None or not (size := len(state.theory())):
            raise InputError("no likelihood of this pipeline gives a theory vector at its start.")
        return size

    def _theories(self, size: int, points: Array) -> Array:
        failed = np.full(size, np.nan)
        rows = [state.theory() if state else failed for state in self.row.run_many(points)]
        return np.reshape(rows, (len(points), size))

    def _log_likelihoods(self, points: Array) -> Array:
        states = self.row.run_many(points)
        return np.array([state.log_likelihood() if state else -np.inf for state in states])

    def _log_posteriors(self, points: Array) -> Array:
        heights = self._prior(points) if self.parameters else np.zeros(len(points))
        inside = np.isfinite(heights)
        heights[inside] += self._log_likelihoods(points[inside])
        return heights

    def _at(self, function: Callable[[Array], Array], points: Points) -> Any:
        rows, single = self._as_rows(points)
        values = in_batches(function, rows, workers=self.workers)
        return values[0] if single else values

    def _one_point(self, point: Points | None) -> Array:
        rows, single = self._as_rows(self.start if point is None else point)
        if not (single and np.isfinite(self._prior(rows)[0])):
            raise InputError(f"give one point, within the priors of {', '.join(self.parameters)}.")
        return np.asarray(rows[0])

    def _as_rows(self, points: Points) -> tuple[Array, bool]:
        """(n, k), and whether a single point was given."""
        if isinstance(points, Mapping):
            named = {name.lower(): values for name, values in points.items()}
            wanted = [name.lower() for name in self.parameters]
            for name in named.keys() - set(wanted):
                raise InputError(f"'{name}' is not varied. {suggestion(name, self.parameters)}")
            if len(named) < len(wanted):
                raise InputError(f"give a value for each of {', '.join(self.parameters)}.")
            points = np.stack(np.broadcast_arrays(*(named[name] for name in wanted)), axis=-1)
        rows = np.asarray(points, dtype=float)
        if rows.ndim not in (1, 2) or rows.shape[-1] != len(self.start):
            raise InputError(
                f"the points have the shape {rows.shape}. Give one value for each of "
                f"{', '.join(self.parameters)}, or a row of those for each point."
            )
        return (rows[None], True) if rows.ndim == 1 else (rows, False)
