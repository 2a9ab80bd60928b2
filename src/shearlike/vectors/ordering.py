"""The order of the points in a covariance or a table of mocks that has no labels.

An order is written as three words, from the label that changes most slowly to the one that changes
fastest: `pair statistic angle` runs through ξ+ and then ξ− for each pair of bins in turn.

The variances and correlations of two-point statistics are regular functions of their labels. Read
in the wrong order they are not, so the common orders are compared by how regular each makes them.
"""

from collections.abc import Callable, Iterator
from itertools import permutations, product

import numpy as np

from shearlike.errors import InputError, suggestion
from shearlike.messages import say
from shearlike.numerics.arrays import Array, Indices, Mask
from shearlike.vectors import layout as labels
from shearlike.vectors.layout import Layout

Covariances = Callable[[Indices, Indices], Array]  # the entries at these rows and columns

AS_DATA = "data"
WORDS = (
    {"statistic": "xi+ before xi-", "xim_first": "xi- before xi+"},
    {
        "pair": "pairs as 11 12 13 22 23 33",
        "lower_triangle": "pairs as 11 21 22 31 32 33",
        "autos_first": "pairs as 11 22 33 12 13 23",
        "diagonals": "pairs as 11 22 33 12 23 13",
    },
    {"angle": "rising angles"},
)
THREE_BY_TWO = (labels.XI_PLUS, labels.XI_MINUS, labels.GAMMA_T, labels.W_THETA)
SAMPLED_ENTRIES = 4000
VARIANCE_FLOOR = 0.05  # in ln σ²: misfits below this say nothing of the order
CORRELATION_FLOOR = 0.02
LEAST_FALL = 0.05  # in −d ln σ² / d ln θ, which is 2 for shape noise
MOST_INDEPENDENT = 60  # misfits of one kind are related, so more of them count as no more
DECISIVE = 12.0  # in ln of the likelihood ratio between two orders


def file_rows(
    layout: Layout,
    kept: Mask,
    size: int,
    covariances: Covariances,
    *,
    order: str | None,
    option: str,
) -> Indices:
    """For each `kept` point of `layout`, its row in a file that has no labels.

    The file's `size` is the number of all the points, or of those kept. Without an `order`, it is
    the data's, unless the `covariances` between the file's rows show that it is not. `option` is
    what messages call the order.
    """
    if size != len(layout):
        layout, kept = layout[kept], kept[kept]
    if order is None:
        _check_order(layout, kept, covariances, option=option)
    return rows_in(AS_DATA if order is None else order, layout, option=option)[kept]


def rows_in(order: str, layout: Layout, *, option: str) -> Indices:
    """For each point of `layout`, its row in a file that has this order."""
    words = order.replace(",", " ").split()
    if words == [AS_DATA]:
        return np.arange(len(layout))
    known = [word for group in WORDS for word in group]
    if unknown := [word for word in words if word not in known]:
        hint = suggestion(unknown[0], [AS_DATA, *known])
        raise InputError(f"{option} = {order}: '{unknown[0]}' is not part of an order. {hint}")
    if len(words) != len(WORDS) or not all(group.keys() & words for group in WORDS):
        choices = "; ".join(" or ".join(group) for group in WORDS)
        raise InputError(
            f"{option} = {order}: give '{AS_DATA}', or three words, the one that changes most "
            f"slowly first: {choices}."
        )
    if labels.UNLABELLED in layout.kinds.values():
        raise InputError(f"the data have no labels to put in order. Set {option} = {AS_DATA}.")
    return _Labels(layout).rows_in(words)


def _check_order(layout: Layout, kept: Mask, covariances: Covariances, *, option: str) -> None:
    """Stop if another common order fits far better than the data's, and otherwise say so."""
    if labels.UNLABELLED in layout.kinds.values():
        return
    evidence = compare_orders(layout, covariances)
    best = max(evidence, key=evidence.__getitem__)
    rows = rows_in(best, layout, option=option)
    if evidence[best] > DECISIVE and np.any(rows[kept] != np.flatnonzero(kept)):
        meaning = {word: text for group in WORDS for word, text in group.items()}
        row = np.argmax(rows != np.arange(len(rows)))
        raise InputError(
            f"its points are not in the data's order. Its variances and correlations fit the order "
            f"'{best}' far better (the first word changes most slowly; "
            f"{', '.join(meaning[word] for word in best.split())}), in which point {row + 1} is "
            f"{layout.describe(np.argmax(rows == row))}, not {layout.describe(row)}. Check how it "
            f"was written, and set {option} = {best}. To keep the data's order, set {option} = "
            f"{AS_DATA}."
        )
    if len(set(zip(layout.statistic, layout.pairs(), strict=True))) > 1:
        say(
            f"Taking {option} = {AS_DATA}, since that file has no labels: its points are "
            f"{_outline(layout)}."
        )


def compare_orders(layout: Layout, covariances: Covariances) -> dict[str, float]:
    """How much better each common order fits than the data's, as ln of a likelihood ratio.

    The misfits of each kind are taken to be Gaussian with an unknown scatter. The evidence is
    discounted for a noisy matrix, in which one order of dozens can fit well by luck.
    """
    points = _Labels(layout)
    orders = {AS_DATA: np.arange(len(layout))}
    for choice in product(*WORDS):
        for words in permutations(choice):
            rows = points.rows_in(list(words))
            if not any(np.array_equal(rows, other) for other in orders.values()):
                orders[" ".join(words)] = rows
    all_rows = np.array(list(orders.values())).T
    variances = covariances(orders[AS_DATA], orders[AS_DATA])
    usable = np.isfinite(variances) & (variances > 0)
    # Variances that only rise or only fall through several pairs were not made from labels.
    steps = np.diff(np.nan_to_num(variances))
    steady = (np.all(steps > 0) or np.all(steps < 0)) and len(set(layout.pairs())) > 1
    if steady or not usable.any():
        return {AS_DATA: 0.0}
    variances = np.where(usable, variances, np.median(variances[usable]))

    def correlations(first: Indices, second: Indices) -> Array:
        entries = np.array([covariances(rows[first], rows[second]) for rows in orders.values()]).T
        scale = np.sqrt(variances[all_rows[first]]) * np.sqrt(variances[all_rows[second]])
        return np.asarray(np.clip(np.nan_to_num(entries / scale), -1, 1))

    log_variance = np.log(variances)[all_rows]
    second_differences = points.second_differences(log_variance)
    noise = (
        float(np.sqrt(np.mean(second_differences**2, axis=0).min()))
        if len(second_differences)
        else 1.0
    )
    evidence = np.zeros(len(orders))
    for misfits, count, floor in points.misfits(log_variance, correlations, noise):
        if count > 0:
            log_mean_square = np.log(np.sum(misfits**2, axis=0) / count + floor**2)
            evidence += min(count, MOST_INDEPENDENT) / 2 * (log_mean_square[0] - log_mean_square)
    evidence[1:][~points.fall_with_angle(log_variance, noise)[1:]] = -np.inf
    return dict(zip(orders, (evidence / (1 + noise)).tolist(), strict=True))


def _outline(layout: Layout) -> str:
    """The first few statistics and pairs, and the last."""
    runs = list(dict.fromkeys(zip(layout.statistic, layout.bin1, layout.bin2, strict=True)))
    names = [f"{name} ({i}, {j})" for name, i, j in runs]
    return ", ".join(names if len(names) < 6 else [*names[:4], "…", names[-1]])


def _numbered(*columns: Indices) -> Indices:
    """One number from 0 for each distinct combination of these labels."""
    return np.unique(np.array(columns), axis=1, return_inverse=True)[1].ravel()


class _Labels:
    """A layout's labels as whole numbers. ξ+ and ξ− make one family; others are each their own."""

    def __init__(self, layout: Layout) -> None:
        names = sorted(
            dict.fromkeys(layout.statistic),
            key=lambda name: (*THREE_BY_TWO, layout.kinds[name]).index(layout.kinds[name]),
        )
        self.statistic = np.array([names.index(name) for name in layout.statistic])
        self.plus, self.minus = map(layout.rows_of, (labels.XI_PLUS, labels.XI_MINUS))
        self.family = np.where(self.plus | self.minus, -1, self.statistic)
        self.first, self.second = np.array(layout.pairs()).T
        self.symmetric = np.array([layout.kinds[name].symmetric for name in layout.statistic])
        self.angular = np.array([layout.kinds[name].angular for name in layout.statistic])
        self.series = _numbered(self.statistic, self.first, self.second)
        self.x = layout.x
        along = np.lexsort((self.x, self.series))
        adjacent = np.diff(self.series[along]) == 0
        self.before, self.after = along[:-1][adjacent], along[1:][adjacent]
        self.angle = np.zeros(len(layout), dtype=np.intp)
        for family in np.unique(self.family):
            self.angle[self.family == family] = self._angular_bins(family)

    def _angular_bins(self, family: int) -> Indices:
        """Mean angles differ a little from pair to pair, but far less than from bin to bin."""
        log_x = np.log(self.x)
        steps = (log_x[self.after] - log_x[self.before])[self.family[self.before] == family]
        values, places = np.unique(log_x[self.family == family], return_inverse=True)
        new_bin = np.diff(values, prepend=values[0]) > steps.min(initial=np.inf) / 3
        return np.asarray(np.cumsum(new_bin)[places])

    def rows_in(self, words: list[str]) -> Indices:
        """For each point, its row in a file of this order."""
        cross = self.first != self.second
        by_pair = [self.first, self.second]
        keys = {
            "statistic": [self.statistic],
            "xim_first": [self.plus, self.statistic],
            "pair": by_pair,
            "lower_triangle": [self.second * self.symmetric, *by_pair],
            "autos_first": [cross * self.symmetric, *by_pair],
            "diagonals": [(self.second - self.first) * self.symmetric, *by_pair],
            "angle": [self.angle],
        }
        slowest_first = [self.family, *(key for word in words for key in keys[word]), self.x]
        return np.argsort(np.lexsort(slowest_first[::-1]))

    def fall_with_angle(self, log_variance: Array, noise: float) -> Mask:
        """Which orders make the variances of correlation functions fall, as measured ones do.

        ξ− is exempt, because its cosmic variance rises with angle.
        """
        falling = (self.angular & ~self.minus)[self.before]
        before, after = self.before[falling], self.after[falling]
        fall = np.sum(log_variance[before] - log_variance[after], axis=0)
        span = np.sum(np.log(self.x[after] / self.x[before]))
        by_chance = 2 * noise * np.sqrt(len(np.unique(self.series[before])))
        return np.asarray(fall >= LEAST_FALL * span + by_chance)

    def second_differences(self, log_variance: Array) -> Array:
        """Second differences along the angles of each statistic and pair."""
        changes = log_variance[self.after] - log_variance[self.before]
        return np.asarray(np.diff(changes, axis=0)[self.after[:-1] == self.before[1:]])

    def misfits(
        self, log_variance: Array, correlations: Covariances, noise: float
    ) -> Iterator[tuple[Array, int, float]]:
        """Each kind of irregularity: its values (any × orders), degrees of freedom, and floor.

        `noise` is the rms second difference in the smoothest order. Smaller misfits are luck.
        """
        floor = np.hypot(VARIANCE_FLOOR, noise)

        # A variance is smooth in angle.
        second_differences = self.second_differences(log_variance)
        yield second_differences, len(second_differences), floor

        # It changes with angle in much the same way for every pair.
        changes = log_variance[self.after] - log_variance[self.before]
        steps = _numbered(self.statistic[self.before], self.angle[self.before])
        yield *_about_means(changes, steps), np.hypot(VARIANCE_FLOOR, noise / 2)

        # ξ+ and ξ− of one pair share their shape noise, and ξ+ has more cosmic variance.
        plus, minus = self._twins()
        excess = log_variance[plus] - log_variance[minus]
        yield np.minimum(excess, 0), len(plus), floor

        # It is the product of a factor for each redshift bin, doubled if the two are the same.
        yield *self._about_products(log_variance), VARIANCE_FLOOR

        # A correlation depends mostly on the statistics, the angles and the number of shared bins.
        a, b = self._related()
        bins = np.array([self.first, self.second])
        shared = np.sum(bins[:, None, a] == bins[None, :, b], axis=(0, 1))
        same_pair = (self.first[a] == self.first[b]) & (self.second[a] == self.second[b])
        classes = _numbered(
            self.statistic[a], self.statistic[b], self.angle[a], self.angle[b], shared, same_pair
        )
        yield *_about_means(correlations(a, b), classes), CORRELATION_FLOOR

        # Neighbouring angles are more closely correlated in ξ+ than in ξ−.
        following = np.full(len(self.x), -1)
        following[self.before] = self.after
        both = (following[plus] >= 0) & (following[minus] >= 0)
        plus, minus = plus[both][:SAMPLED_ENTRIES], minus[both][:SAMPLED_ENTRIES]
        excess = correlations(plus, following[plus]) - correlations(minus, following[minus])
        yield np.minimum(excess, 0), len(plus), np.hypot(CORRELATION_FLOOR, noise / 2)

    def _twins(self) -> tuple[Indices, Indices]:
        """The points of ξ+ and of ξ− that have the same pair and angle."""
        place = _numbered(self.first, self.second, self.angle)
        _, plus, minus = np.intersect1d(place[self.plus], place[self.minus], return_indices=True)
        return np.flatnonzero(self.plus)[plus], np.flatnonzero(self.minus)[minus]

    def _about_products(self, log_variance: Array) -> tuple[Array, int]:
        misfits, count = np.zeros_like(log_variance), 0
        group = _numbered(self.family, self.angle)
        for rows in np.split(np.argsort(group), np.cumsum(np.bincount(group))[:-1]):
            first = self.first[rows]
            second = np.where(self.symmetric[rows], 1, -1) * self.second[rows]
            bins, statistics = np.union1d(first, second), np.unique(self.statistic[rows])
            design = np.c_[
                1.0 * (first[:, None] == bins) + (second[:, None] == bins),
                self.statistic[rows, None] == statistics,
            ]
            values = log_variance[rows] - (np.log(2) * (first == second))[:, None]
            fit, _, rank, _ = np.linalg.lstsq(design, values)
            misfits[rows] = values - design @ fit
            count += len(rows) - int(rank)
        return misfits, count

    def _related(self) -> tuple[Indices, Indices]:
        """A sample of the pairs of points that are of one family, and at most one bin apart."""
        ordered = np.lexsort((self.angle, self.family))
        group = (self.family * (self.angle.max() + 2) + self.angle)[ordered]
        partners = np.searchsorted(group, group + 1, side="right") - np.arange(len(group)) - 1
        total = int(partners.sum())
        chosen = np.random.default_rng(0).choice(total, min(total, SAMPLED_ENTRIES), replace=False)
        first = np.searchsorted(np.cumsum(partners), chosen, side="right")
        second = first + np.cumsum(partners)[first] - chosen
        return ordered[first], ordered[second]


def _about_means(values: Array, classes: Indices) -> tuple[Array, int]:
    """Each value less the mean of its class, and the degrees of freedom that are left."""
    sizes = np.bincount(classes)
    sums = np.zeros((len(sizes), values.shape[1]))
    np.add.at(sums, classes, values)
    return values - (sums / sizes[:, None])[classes], len(values) - len(sizes)
