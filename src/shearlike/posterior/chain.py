"""A chain: samples of a posterior, from a file or from memory."""

import re
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array, Indices, Mask
from shearlike.numerics.regions import LEVELS
from shearlike.posterior import verdict as verdicts
from shearlike.posterior.labels import label
from shearlike.posterior.names import COSMOLOGY, bare, full_name, matching, short_names, spelled
from shearlike.posterior.verdict import Verdict

MOST_MISSING = 0.01  # the share of a posterior that may be dropped for holding NaN


class Chain:
    """Samples of a posterior with named columns, and a verdict on their convergence.

    `read_chain` makes one from a file, and `Analysis.sample` from a run. Burn-in, rows of no
    weight and rows that hold NaN are dropped when it is made, so every attribute and method sees
    the same usable rows. Names ignore case and underscores, and need their `section--` only if
    they are otherwise ambiguous. S_8 = σ8 (Ωm / 0.3)^½ is added where it follows from the columns.

    Parameters
    ----------
    names : sequence of str
        The k columns, with the varied parameters first and then any derived ones.
    samples : (rows, k) or (steps, walkers, k) array
        The points, in the order in which they were drawn.
    posterior : (rows,) or (steps, walkers) array, optional
        ln P of each point, up to a constant.
    weights : (rows,) array, optional
        The weight of each point. With weights and no `walkers`, the points count as independent,
        as those of a nested sampler do.
    walkers : int, optional
        The rows take turns among this many Markov chains. By default they are one chain.
    limits : mapping from name to (low, high), optional
        The edges of the prior, at which GetDist lets a density end sharply.
    varied : int, optional
        How many of the columns are varied parameters. By default all are.
    method : str
        The sampler's name. For "hmc" and "dali" no burn-in is dropped.
    burn_in : int, optional
        The number of steps to drop, in place of the automatic choice.
    failures : sequence of str
        A sentence for each reason not to trust the chain that its samples cannot show, such as
        that the run did not finish. Any of them makes it not converged.
    fixed : mapping from name to float, optional
        The parameters that were held fixed.
    settings : mapping from str to str, optional
        The text of the `params`, `values` and `priors` ini files that the chain was run with.
    metadata : mapping from str to str, optional
        Whatever else the sampler recorded, such as its `seed`.

    Attributes
    ----------
    samples, posterior, weights
        The usable rows: (n, k), (n,), and (n,) or None. An unknown `posterior` is NaN.
    converged : bool
        Whether the chain passed every test. `verdict` gives the reasons in words.
    r_hat, effective_samples : float
        Those of the worst varied parameter. Only Markov chains have an R̂; otherwise it is NaN.
    log_z, log_z_error : float
        ln of the evidence and its standard error, from hmc or a nested sampler; otherwise NaN.
    burn_in, missing_rows : int
        The steps dropped as burn-in, and the rows dropped for holding NaN.
    analysis : Analysis or None
        The analysis whose `sample` made the chain, which a `Report` uses. Copies and pickles of
        the chain leave it out.

    Examples
    --------
    >>> draws = np.random.default_rng(0).normal([0.3, 0.8], 0.01, size=(500, 16, 2))
    >>> chain = Chain(["omega_m", "sigma_8"], draws)
    >>> chain.converged, round(chain.mean("S_8"), 2), round(chain.std("omega_m"), 3)
    (True, 0.8, 0.01)
    """

    def __init__(
        self,
        names: Sequence[str],
        samples: ArrayLike,
        posterior: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
        walkers: int | None = None,
        limits: Mapping[str, tuple[float, float]] | None = None,
        varied: int | None = None,
        method: str = "",
        burn_in: int | None = None,
        failures: Sequence[str] = (),
        fixed: Mapping[str, float] | None = None,
        settings: Mapping[str, str] | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        self.names, self.method = list(names), method
        self.varied = len(self.names) if varied is None else varied
        self.limits, self.fixed = dict(limits or {}), dict(fixed or {})
        self.settings, self.metadata = dict(settings or {}), dict(metadata or {})
        self.analysis: Any = None
        self.log_z, self.log_z_error = map(self._recorded, ("log_z", "log_z_error"))
        self.samples: Array = np.asarray(samples, dtype=float)
        if self.samples.ndim == 3:
            walkers = self.samples.shape[1]
            self.samples = self.samples.reshape(-1, self.samples.shape[2])
        self.walkers = 1 if walkers is None else walkers
        unknown = np.full(self.samples.shape[:1], np.nan)
        self.posterior: Array = unknown if posterior is None else np.ravel(posterior).astype(float)
        self.weights: Array | None = None if weights is None else np.ravel(weights).astype(float)
        self._check_shapes()
        self._walker = np.arange(len(self.samples)) % self.walkers
        self._markov = self.is_sample and method != "fisher" and (weights is None or bool(walkers))
        self.burn_in = self.missing_rows = 0
        self._failures = list(failures)
        self._verdict = self._settle(burn_in)
        self.r_hat, self.effective_samples = self._verdict.r_hat, self._verdict.effective_samples

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"analysis": None}

    def __len__(self) -> int:
        return len(self.samples)

    def __contains__(self, name: str) -> bool:
        return bool(matching(name, self.columns))

    def __getitem__(self, name: str) -> Array:
        """The (n,) values of one parameter. Average them with `weights`, if there are any."""
        columns = self.columns
        return columns[full_name(name, columns)]

    def __repr__(self) -> str:
        return f"<Chain of {len(self)} rows and {len(self.names)} columns. {self.verdict}>"

    def __str__(self) -> str:
        """A table of the constraints, and then the verdict."""
        short = short_names(self.columns)
        if self.is_sample:
            lines = [["parameter", "mean", "standard deviation", "68% interval"]]
            for name in self.informative:
                low, high = self.interval(name)
                figures = f"{self.mean(name):.4g}", f"{self.std(name):.2g}"
                lines.append([short[name], *figures, f"{low:.4g} to {high:.4g}"])
        else:
            lines = [["parameter", "best value"]]
            lines += [[short[name], f"{value:.6g}"] for name, value in self.best().items()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        if gaps := [short[name] for name, x in self.columns.items() if not np.isfinite(x).all()]:
            table.append(f"Left out, because too many of their values are NaN: {', '.join(gaps)}.")
        return "\n".join([*table, self.verdict])

    @property
    def columns(self) -> dict[str, Array]:
        """Every column under its full name, with S_8 if it follows from the others."""
        return with_s_8(dict(zip(self.names, self.samples.T, strict=True)), self.fixed)

    @property
    def informative(self) -> list[str]:
        """The full names of the columns that vary and hold no NaN."""
        return [name for name, x in self.columns.items() if np.isfinite(x).all() and np.ptp(x) > 0]

    @property
    def is_sample(self) -> bool:
        """False for the output of an optimiser or a list of points, which has no error bars."""
        return self.method not in verdicts.NOT_SAMPLES

    @property
    def failures(self) -> list[str]:
        """A sentence for each test that the chain fails."""
        return [*self._failures, *self._verdict.failures]

    @property
    def converged(self) -> bool:
        """Whether this is a sample of the posterior that fails no test."""
        return self.is_sample and not self.failures

    @property
    def verdict(self) -> str:
        """Whether the chain has converged, why not, and the figures behind that."""
        opening = "Converged:" if self.converged and self.method != "fisher" else ""
        dropped = f"Rows dropped for holding NaN or infinity: {self.missing_rows}."
        parts = ["NOT converged:" if self.failures else opening, *self._failures]
        parts += [self._verdict.figures, *self._verdict.failures, self.metadata.get("caution", "")]
        return " ".join(filter(None, [*parts, dropped if self.missing_rows else ""]))

    def mean(self, name: str) -> float:
        """The posterior mean of a parameter, in its own units."""
        return float(np.average(self._sampled(name), weights=self.weights))

    def std(self, name: str) -> float:
        """The posterior standard deviation of a parameter, in its own units."""
        squares = (self._sampled(name) - self.mean(name)) ** 2
        return float(np.sqrt(np.average(squares, weights=self.weights)))

    def interval(self, name: str, level: float = LEVELS[0]) -> tuple[float, float]:
        """The credible interval that holds `level` of the posterior and leaves equal tails."""
        from scipy.special import ndtri

        if not 0 < level < 1:
            raise InputError(f"level = {level}: give a share of the posterior, such as 0.95.")
        values, places = np.unique(self._sampled(name), return_inverse=True)
        if len(values) == 1:
            return float(values[0]), float(values[0])
        # Interpolated between values, as a Gaussian would be, since a grid has few of them.
        below = np.cumsum(np.bincount(places, self.weights))
        scores = ndtri(np.clip(below[:-1] / below[-1], 1e-15, 1 - 1e-15))
        tails = ndtri([(1 - level) / 2, (1 + level) / 2])
        low, high = np.interp(tails, scores, (values[1:] + values[:-1]) / 2)
        return float(low), float(high)

    def best(self) -> dict[str, float]:
        """Every column's value in the row of highest posterior, by its full name."""
        if np.isnan(self.posterior).all():
            raise InputError("the chain does not record the posterior of its rows.")
        row = np.argmax(self.posterior)
        return {name: float(column[row]) for name, column in self.columns.items()}

    def draw(self, count: int, random: np.random.Generator) -> Indices:
        """The numbers of `count` rows, in the chain's order, that are a sample of equal weights."""
        weights = np.ones(len(self)) if self.weights is None else self.weights
        order = np.argsort(self._walker, kind="stable")
        below = np.cumsum(weights[order])
        shares = (np.arange(count) + random.random()) / count
        return np.asarray(np.sort(order[np.searchsorted(below, shares * below[-1])]))

    def select(self, rows: Mask | Indices) -> "Chain":
        """A copy with only these rows. It keeps the verdict of the whole chain."""
        selected = copy(self)
        selected._keep(rows)
        return selected

    def to_getdist(self, names: Sequence[str] | None = None) -> Any:
        """The chain as a `getdist.MCSamples`, with its weights, limits and TeX labels.

        Parameters
        ----------
        names : sequence of str, optional
            The parameters to include, which GetDist then knows by these spellings. By default it
            has all that vary, without their sections where that is clear: "omega_m", "S_8". Any
            character but letters, digits, `-` and `_` becomes `_`, since GetDist takes patterns.
        """
        import getdist

        known = self.columns
        if names is None:
            short = short_names(known)
            names = [spelled(short[name]) for name in self.informative]
        whole = [full_name(name, known) for name in names]
        keys = [re.sub(r"[^\w-]", "_", name) for name in names]
        keys = [key + f"_{n}" * (key in keys[:n]) for n, key in enumerate(keys)]
        # Walker by walker, so that GetDist sees the correlations when it chooses its smoothing.
        rows = np.argsort(self._walker, kind="stable")
        getdist.chains.print_load_details = False
        return getdist.MCSamples(
            samples=np.column_stack([self._sampled(name)[rows] for name in whole]),
            weights=None if self.weights is None else self.weights[rows],
            loglikes=-self.posterior[rows] if np.isfinite(self.posterior).all() else None,
            names=keys,
            labels=list(map(label, whole)),
            ranges={key: self._range(name) for key, name in zip(keys, whole, strict=True)},
            settings=self._smoothing(),
            sampler="mcmc" if self._markov else "nested",
        )

    def _recorded(self, key: str) -> float:
        try:
            return float(self.metadata.get(key, "nan"))
        except ValueError:
            raise InputError(f"{key} = {self.metadata[key]} is not a number. Restore it.") from None

    def _range(self, name: str) -> tuple[float | None, float | None]:
        """The limits of a parameter, less any that its samples cross."""
        low, high = self.limits.get(name, (-np.inf, np.inf))
        return (
            low if -np.inf < low <= self[name].min() else None,
            high if self[name].max() <= high < np.inf else None,
        )

    def _smoothing(self) -> dict[str, float]:
        """GetDist would take a grid's points for a few noisy samples, and smooth too much."""
        if self.method not in verdicts.GRIDS:
            return {}
        # A Gaussian's effective size on a grid is (2 √π σ / step) for each dimension.
        step = 2 * np.sqrt(np.pi) / self.effective_samples ** (1 / self.varied)
        return dict.fromkeys(["smooth_scale_1D", "smooth_scale_2D"], min(0.7 * step, 0.9))

    def _sampled(self, name: str) -> Array:
        if not self.is_sample:
            raise InputError(
                f"the output of {self.method} is not a sample of the posterior. Use best(), or run "
                "a sampler such as hmc."
            )
        if not np.isfinite(column := self[name]).all():
            raise InputError(
                f"'{name}' is NaN in {np.sum(~np.isfinite(column))} of {len(self)} rows, too many "
                "to drop. Check why the pipeline does not give it there."
            )
        return column

    def _check_shapes(self) -> None:
        if self.samples.shape[1:] != (len(self.names),) or not len(self.samples):
            raise InputError(
                f"samples has the shape {self.samples.shape}, but needs rows with a column for "
                f"each of the {len(self.names)} names."
            )
        if len(set(self.names)) < len(self.names) or not 0 < self.varied <= len(self.names):
            raise InputError("the names must differ, and at least one must be a varied parameter.")
        for name, column in (("posterior", self.posterior), ("weights", self.weights)):
            if column is not None and len(column) != len(self):
                raise InputError(f"{name} has {len(column)} entries for {len(self)} samples.")
        if self.weights is not None and np.any(self.weights < 0):
            raise InputError("some weights are negative. Give weights, not their logarithms.")
        if not 0 < self.walkers <= len(self):
            raise InputError(f"{len(self)} rows are not one step of {self.walkers} walkers.")

    def _keep(self, rows: Mask | Indices | slice) -> None:
        self.samples, self.posterior = self.samples[rows], self.posterior[rows]
        self.weights = None if self.weights is None else self.weights[rows]
        self._walker = self._walker[rows]

    def _settle(self, burn_in: int | None) -> Verdict:
        """Drop the rows that do not count, and judge the rest."""
        if self._markov:
            verdict = self._drop_burn_in(burn_in)
            if self.weights is not None:
                weights = np.where(np.isfinite(self.weights), self.weights, 0)
                verdict = verdicts.reweighted_verdict(verdict, weights) if any(weights) else verdict
            self._drop_unusable()
            return verdict
        points = self.samples[:, : self.varied]
        self._drop_unusable()
        if not self.is_sample:
            what = "a best fit" if self.method in verdicts.BEST_FITS else "a list of points"
            return Verdict(f"This is {what}, not a sample of the posterior: it has no error bars.")
        if self.weights is None or self.method == "fisher":
            return Verdict(
                "These are draws from the Fisher matrix's Gaussian, which ignores the limits of "
                "the parameters and any skew or curvature of the posterior."
            )
        if self.method in verdicts.GRIDS:
            return verdicts.grid_verdict(points, self.samples[:, : self.varied], self.weights)
        return verdicts.weighted_verdict(self.weights)

    def _drop_burn_in(self, steps: int | None) -> Verdict:
        self._keep(slice(len(self) - len(self) % self.walkers))
        walks = _filled(self.samples[:, : self.varied]).reshape(-1, self.walkers, self.varied)
        posterior = _filled(self.posterior[:, None]).reshape(-1, self.walkers)
        warmed_up = self.method in verdicts.WARMED_UP
        if steps is None:
            steps = 0 if warmed_up else verdicts.burn_in_steps(walks, posterior)
        if not 0 <= steps < len(walks):
            raise InputError(f"burn_in = {steps}, but the chain has {len(walks)} steps.")
        self.burn_in = steps
        self._keep(slice(steps * self.walkers, None))
        names = list(short_names(self.names).values())
        return verdicts.markov_verdict(
            walks[steps:], posterior[steps:], names, dropped=steps, warmed_up=warmed_up
        )

    def _drop_unusable(self) -> None:
        """A derived column that is often NaN costs no rows, since that would cut the posterior."""
        if self.weights is not None:
            self._keep(self.weights != 0)
        weights = np.ones(len(self)) if self.weights is None else self.weights
        missing = ~np.isfinite(self.samples)
        unusable = missing[:, : self.varied].any(axis=1) | ~np.isfinite(weights)
        if not np.isnan(self.posterior).all():
            unusable |= ~np.isfinite(self.posterior)
        if unusable.all():
            raise InputError("none of its rows has a finite posterior. Check why the model fails.")
        # A weight that is itself missing is taken for an average one.
        weights = np.where(np.isfinite(weights), weights, weights[~unusable].mean())
        shares = weights / weights.sum()
        unusable |= missing[:, shares @ missing <= MOST_MISSING].any(axis=1)
        self.missing_rows = int(unusable.sum())
        if self.is_sample and (lost := shares[unusable].sum()) > MOST_MISSING:
            self._failures.append(
                f"{lost:.1%} of the posterior is in rows that hold NaN or infinity. Check why the "
                "model fails there."
            )
        self._keep(~unusable)


def with_s_8(columns: dict[str, Array], fixed: Mapping[str, float]) -> dict[str, Array]:
    """These columns, and S_8 if it is not among them but follows from them and `fixed`."""
    known: dict[str, Any] = {
        name: value
        for name, value in {**fixed, **columns}.items()
        if name == bare(name) or name.lower().startswith(f"{COSMOLOGY}--")
    }
    omega_m, sigma_8 = matching("omega_m", known), matching("sigma_8", known)
    if len(omega_m) == len(sigma_8) == 1 and not matching("s_8", [*known, *columns]):
        with np.errstate(invalid="ignore"):
            s_8 = known[sigma_8[0]] * np.sqrt(np.divide(known[omega_m[0]], 0.3))
        if np.ndim(s_8):
            return columns | {sigma_8[0].removesuffix(bare(sigma_8[0])) + "s_8": s_8}
    return columns


def _filled(table: Array) -> Array:
    """With each column's median in its gaps, so that walkers keep in step for the diagnostics."""
    if (finite := np.isfinite(table)).all():
        return table
    medians = [
        np.median(x[known]) if known.any() else 0
        for x, known in zip(table.T, finite.T, strict=True)
    ]
    return np.where(finite, table, medians)
