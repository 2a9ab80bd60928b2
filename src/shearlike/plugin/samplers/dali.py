"""`sampler = dali`."""

import numpy as np

from shearlike.errors import InputError, blame
from shearlike.inference.agreement import agreement, missed_share, tail_probes
from shearlike.inference.chains import expansion_chains
from shearlike.inference.dali import ORDERS, expand
from shearlike.inference.expansion import Expansion
from shearlike.inference.problem import Whitener, first_look
from shearlike.inference.stored import load_expansion, save_expansion
from shearlike.numerics.arrays import Array
from shearlike.plugin.samplers.base import Sampling
from shearlike.plugin.samplers.options import DaliOptions

UNSTEADY = 0.1  # the share by which a derivative may depend on its step
POOR_EFFICIENCY, POOR_TAILS = 0.5, 0.02
POOR_DERIVED = 0.2  # rms error, over the scatter


class DaliSampling(Sampling[DaliOptions]):
    """Expands the likelihood, samples the expansion, and checks it."""

    options_type = DaliOptions

    def run(self) -> None:
        """All of it, on the root."""
        options = self.options
        self.check_vectors(all_of_them=True)
        if options.load is None:
            expansion, whitener = self._expand()
        else:
            with blame(options.load):
                expansion, whitener = self._load(options.load)
        calls = self.problem.calls
        chains = expansion_chains(expansion, self.problem.prior, seed=self.seed)
        self.run_chains(chains, writing=False)
        rows = np.vstack(chains.rows)
        checked = self._check(rows, expansion, whitener) if options.checks else {}
        self.write(rows)
        self.finish(expansion_calls=calls, **checked)

    def _expand(self) -> tuple[Expansion, Whitener]:
        options = self.options
        expansion, whitener, _, errors = expand(
            self.problem, ORDERS[options.order], forecast=options.forecast
        )
        if errors.max() > UNSTEADY:
            raise InputError(
                f"the derivatives in {self.names[errors.argmax()]} change by {errors.max():.0%} "
                "from one step size to the next, at best. The model is noisy or has a kink there: "
                "raise its accuracy, lower the order, or use sampler = hmc."
            )
        self.say(
            f"The {options.order} took {self.problem.calls} calls. Its derivatives depend on their "
            f"steps by {errors.max():.1%} at most."
        )
        if options.save is not None:
            notes = {
                "names": self.names,
                "forecast": options.forecast,
                **self._fingerprint(expansion.centre),
            }
            save_expansion(options.save, expansion, notes)
        return expansion, whitener

    def _load(self, path: str) -> tuple[Expansion, Whitener]:
        expansion, notes = load_expansion(path)
        if notes.get("names") != self.names or "forecast" not in notes:
            raise InputError(
                f"it was saved for the columns {notes.get('names')}. Restore them, or remove load."
            )
        order = next(name for name, degree in ORDERS.items() if degree == expansion.degree)
        for name, saved in (("order", order), ("forecast", notes["forecast"])):
            if name in self.options.model_fields_set and getattr(self.options, name) != saved:
                raise InputError(
                    f"it was saved with {name} = {saved}. Remove that option, or load."
                )
        self.problem.start = expansion.centre
        outcome, varies = first_look(self.problem)
        whitener = Whitener(outcome, varies=varies, forecast=notes["forecast"])
        found = self._fingerprint(expansion.centre)
        if not all(np.isclose(own, notes[key], rtol=1e-6, atol=1e-3) for key, own in found.items()):
            raise InputError(
                "the pipeline's data, covariance or model have changed since. Remove load."
            )
        return expansion, whitener

    def _fingerprint(self, centre: Array) -> dict[str, float]:
        """Two numbers that change with the data, the covariance or the model."""
        outcome = self.problem(centre[None], matrices=True)[0]
        theory = np.asarray(outcome.theory)
        return {
            "log_likelihood": outcome.log_likelihood,
            "signal": float(theory @ outcome.precision @ theory),
        }

    def _check(self, rows: Array, expansion: Expansion, whitener: Whitener) -> dict[str, float]:
        """Compare with exact evaluations, and blank derived parameters that expand badly."""
        count = len(expansion.centre)
        chosen = rows[np.linspace(0, len(rows) - 1, self.options.checks).astype(int)]
        prior, random = self.problem.prior, np.random.default_rng([self.seed, 2])
        points = np.vstack(
            [chosen[:, :count], tail_probes(chosen[:, :count], prior, random, share=2)]
        )
        outcomes = self.problem(points, matrices=whitener.varies)
        exact = np.array([outcome.log_likelihood for outcome in outcomes])
        if whitener.forecast:
            exact = np.array([whitener.forecast_log_likelihood(outcome) for outcome in outcomes])
        errors = exact - expansion(points)
        match, missed = (
            agreement(errors[: len(chosen)]),
            missed_share(errors, exact + prior(points), count),
        )
        self.say(
            f"At {len(chosen)} of its samples the expansion is off by {match.rms_error:.2g} in "
            f"ln L (rms), and importance weights would keep {match.efficiency:.0%} of them. It "
            f"makes {missed:.0%} of the likely points among and around them far too unlikely."
        )
        if match.efficiency < POOR_EFFICIENCY or missed > POOR_TAILS:
            self.say("Its contours may be misshapen or too tight. sampler = hmc is exact.")
        derived = np.array([outcome.extras for outcome in outcomes[: len(chosen)]])
        misses = (derived - chosen[:, count:-2])[np.isfinite(exact[: len(chosen)])]
        for column, own in enumerate(misses.T, start=count):
            if not np.sqrt(np.mean(own**2)) <= POOR_DERIVED * rows[:, column].std() + 1e-12:
                self.say(f"{self.names[column]} does not expand well, and is written as NaN.")
                rows[:, column] = np.nan
        return {
            "log_likelihood_error": round(match.rms_error, 4),
            "efficiency": round(match.efficiency, 4),
            "missed": round(missed, 4),
        }
