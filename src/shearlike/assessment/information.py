"""What each compression keeps of the information on the parameters (Lin et al. 2019, Fig. 2)."""

from typing import NamedTuple

import numpy as np

from shearlike.assessment.credibility import log_volume
from shearlike.assessment.folds import MockSet, Setting, ladder, most_validated
from shearlike.assessment.model import LocalModel
from shearlike.likelihood.compression import Moped, Pca
from shearlike.likelihood.corrections import SPARE_MOCKS

SIMPLER_WINS = 0.01  # if its error bars are, on average, within this share of the smallest


class Information(NamedTuple):
    """Inverse posterior volumes over all parameters, with their priors.

    `claimed` is the paper's measure: what Hartlap's likelihood claims, over its claim for the most
    components. `calibrated` and `others` are for `correction = auto`, over the best of them all.
    """

    counts: list[int]
    claimed: list[float]
    calibrated: list[float]
    others: dict[str, float]


def information(whole: MockSet, model: LocalModel) -> tuple[Information, Setting]:
    """The curves, and the compression with the smallest calibrated posterior."""

    def volume(setting: Setting) -> float:
        return log_volume(whole.likelihood(setting), model.jacobian, model.prior_widths)

    mocks, points = whole.mocks.shape
    counts = ladder(min(Pca().axes(whole.covariance).rank, mocks - SPARE_MOCKS))
    scanned = [Setting(Pca(components=count)) for count in counts]
    claimed = np.array([volume(setting._replace(correction="hartlap")) for setting in scanned])
    calibrated = np.array([volume(setting) for setting in scanned])

    others = {"all points": Setting()} if counts[-1] == points else {}
    others["MOPED"] = Setting(Moped(model.covariance))
    volumes = {name: volume(setting) for name, setting in others.items()}
    best = min(*volumes.values(), calibrated.min())

    # Only what cross-validation can go on to judge, from the simplest to the most assuming.
    usable = most_validated(mocks)
    ranked = (
        [(others["all points"], volumes["all points"])] if counts[-1] == points <= usable else []
    )
    if within := [n for n, count in enumerate(counts) if count < points and count <= usable]:
        ranked.append(min(((scanned[n], calibrated[n]) for n in within), key=lambda pair: pair[1]))
    ranked.append((others["MOPED"], volumes["MOPED"]))
    limit = min(size for _, size in ranked) + SIMPLER_WINS * len(model.names)
    curves = Information(
        counts,
        np.exp(claimed[-1] - claimed).tolist(),
        np.exp(best - calibrated).tolist(),
        {name: float(np.exp(best - size)) for name, size in volumes.items()},
    )
    return curves, next(setting for setting, size in ranked if size <= limit)
