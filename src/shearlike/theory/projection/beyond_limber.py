"""What Limber's approximation leaves out of an angular power spectrum, redshift space included.

Where the matter's spectrum separates as D²(z) P(k), the exact spectrum is

    C_ℓ = (2/π) ∫ dk k² P(k) Δ_a(k) Δ_b(k),    Δ(k) = ∫ dχ K(χ) D(χ) j_ℓ(kχ).

With x = ln χ, ν = ℓ + ½ and G = K D / √χ, that is ∫ dx P(ν/χ) G̃_a G̃_b, where G̃ is G convolved in
x with a function that depends on ℓ alone. Limber's approximation is the same integral with G in
place of G̃. The convolution is a product in Fourier space (FFTLog), whose factors are tabulated
once. As in Fang et al. (arXiv:1911.11947), only the difference between the two integrals is taken
from here, and it is added to Limber's integral over the full P(k, z).

P(k) is the non-linear spectrum at each bin's own redshift, so the separation has to hold only
across one bin. That allows for massive neutrinos, which make growth depend on scale.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy import fft
from scipy.special import loggamma

from shearlike.errors import UnphysicalError
from shearlike.numerics.arrays import Array, Recent
from shearlike.numerics.interpolation import spline_matrix
from shearlike.numerics.quadrature import fade_out
from shearlike.theory.projection.fields import Term
from shearlike.theory.projection.line_of_sight import LineOfSight
from shearlike.theory.redshift import RedshiftBins

SPAN, PADDING = 7.2, 0.7  # in ln χ: the whole grid, and its part beyond the farthest galaxies
NEAR_FADE = 1.5  # in ln χ: kernels are faded out towards the grid's near end
SIZES = (192, 256, 384, 512, 768, 1024, 1536, 2048, 3072)
MULTIPOLE_STEPS = 32  # the correction is computed at steps of SPAN / 32 in ln(ℓ + ½)
THIN_BIN = 30.0  # a typical frequency in x above which baryon wiggles need twice as many steps
OVERSAMPLING = 2
LOWEST_ELL = 2.0
UNRESOLVED_SHARE = 5e-4  # of ∫ G² dx, in modes too fine for the grid
HAND_OVER = 15.0  # times a kernel's typical frequency in x: the last ℓ that is computed
TAIL_POWER = -3.2  # beyond it, the correction falls as C_ℓ / ℓ²


class RadialKernels(NamedTuple):
    """A tracer's kernels on the matter density, sorted by what multiplies them in Δ(k).

    Each is in h/Mpc, with a row for each bin and a column for each point of the line of sight.

    | Kernel | Multiplies | In Limber's approximation, that counts as |
    |---|---|---|
    | `density` | j_ℓ(kχ) | j_ℓ |
    | `velocity` | −j_ℓ″(kχ) | 0 |
    | `convergence` | ℓ(ℓ + 1) j_ℓ(kχ) / (kχ)² | j_ℓ |
    | `shear` | (ℓ + ½)² j_ℓ(kχ) / (kχ)², before the statistic's spin factor | j_ℓ |
    """

    density: Array | None = None
    velocity: Array | None = None
    convergence: Array | None = None
    shear: Array | None = None

    def limber_terms(self) -> list[Term]:
        """What Limber's approximation keeps of them."""
        kernels = (self.density, self.convergence, self.shear)
        return [Term(kernel) for kernel in kernels if kernel is not None]


class BeyondLimber:
    """The correction to Limber's spectra among a sample of lenses and any other tracers.

    The sharpest features of `bins`, the lenses' n(z), decide the size of the grid and
    `last_ell`, beyond which the correction is continued as a power law. Both are then fixed, so
    that the result is smooth in the parameters. `accuracy` multiplies them.
    """

    def __init__(self, bins: RedshiftBins, *, accuracy: float = 1.0) -> None:
        typical, highest = _frequencies(bins)
        needed = accuracy * highest * SPAN / np.pi
        self._size = size = next((size for size in SIZES if size >= needed), SIZES[-1])
        # Steps in ln ν are whole steps in x, so that all multipoles share one table of P(k).
        self._stride = size // (MULTIPOLE_STEPS * (2 if accuracy > 1 or typical > THIN_BIN else 1))
        step, first = self._stride * SPAN / size, LOWEST_ELL + 0.5
        count = int(np.log(max(accuracy * HAND_OVER * typical, 100) / first) / step) + 2
        self._nu = first * np.exp(step * np.arange(count))
        self.last_ell = float(self._nu[-1] - 0.5)

        # Both grids are in units of the farthest distance, and run from near to far.
        fine = OVERSAMPLING * size
        self._x = PADDING + SPAN * (np.arange(fine) / fine - 1)
        self._window = 1 - fade_out(self._x, self._x[0], self._x[0] + NEAR_FADE)
        self._window *= (self._x <= 0) * np.exp(-self._x / 2) / OVERSAMPLING
        columns = np.arange(size + self._stride * (count - 1))
        self._log_k = np.log(self._nu[-1]) - self._x[0] - columns * (SPAN / size)
        self._factors = _bessel_factors(self._nu, 2 * np.pi / SPAN * np.arange(size // 2))
        self._to_multipoles = Recent(self._interpolation)

    def __call__(self, sight: LineOfSight, tracers: Sequence[RadialKernels]) -> list[list[Array]]:
        """What to add to Limber's spectra, at the multipoles of `sight`.

        Entry [a][b] has C[bin of tracer a, bin of tracer b, ℓ]. Between two tracers it takes P(k)
        at the first one's redshift, so list the narrower first.
        """
        transverse, derivative = sight.universe.transverse(sight.comoving)
        if not np.min(derivative) > 0:
            raise UnphysicalError("the galaxies lie beyond the equator of a closed universe.")
        # In curved space the transverse distance stands in for χ, as it does in Limber's k.
        farthest = transverse[-1]
        weight = sight.linear_growth / np.sqrt(farthest * derivative)
        given = [[kernel for kernel in tracer if kernel is not None] for tracer in tracers]
        rows = np.vstack([kernel for kernels in given for kernel in kernels])
        modes = self._fourier_modes(rows, weight, np.log(transverse / farthest))
        ends = np.cumsum([0, *(len(kernels[0]) for kernels in given)]).tolist()
        bins = [slice(*pair) for pair in pairwise(ends)]
        exact, limber = self._convolved(tracers, bins, modes)

        leading = np.vstack([kernels[0] for kernels in given])
        table = sight.power_within(leading, self._log_k - np.log(farthest))
        # A view of the table as P[ℓ, bin, x], in which each ℓ starts one stride further left.
        step = self._stride * table.itemsize
        power = np.ndarray(
            exact.shape, float, table, step * (len(exact) - 1), (-step, *table.strides)
        )
        difference = (power * exact) @ exact.swapaxes(1, 2)
        weighted = (power * limber).reshape(-1, self._size)
        difference -= (weighted @ limber.T).reshape(difference.shape)
        for block in bins:
            # Two bins of one tracer each bring their own P(k), so the two results are averaged.
            square = difference[:, block, block]
            square[:] = (square + square.swapaxes(1, 2)) / 2
        matrix = self._to_multipoles(sight.ell)
        result = (difference.reshape(len(matrix), -1).T @ matrix).reshape(ends[-1], ends[-1], -1)
        return [[result[first, second] for second in bins] for first in bins]

    def _fourier_modes(self, rows: Array, weight: Array, x: Array) -> Array:
        """The Fourier modes of each G that the grid can hold, from samples of K at `x`."""
        position = np.interp(self._x, x, np.arange(len(x)))
        below = np.minimum(position.astype(np.intp), len(x) - 2)
        position -= below
        sampled = rows.take(below, axis=1) * ((1 - position) * self._window * weight.take(below))
        below += 1
        sampled += rows.take(below, axis=1) * (position * self._window * weight.take(below))
        return np.asarray(fft.rfft(sampled)[:, : self._size // 2])

    def _convolved(
        self, tracers: Sequence[RadialKernels], bins: Sequence[slice], modes: Array
    ) -> tuple[Array, Array]:
        """G̃[ℓ, bin, x] and G[bin, x], for all the tracers' bins."""
        shape = (len(self._nu) + 1, bins[-1].stop, self._size // 2 + 1)
        convolved, row = np.zeros(shape, dtype=complex), 0
        for tracer, block in zip(tracers, bins, strict=True):
            for kernel, factors in zip(tracer, self._factors, strict=True):
                if kernel is not None:
                    convolved[:, block, :-1] += factors * modes[row : row + len(kernel)]
                    row += len(kernel)
        kernels = fft.irfft(convolved)
        return kernels[:-1], kernels[-1]

    def _interpolation(self, ell: Array) -> Array:
        """The matrix from sums over the grid at our multipoles to the correction at `ell`."""
        nu, known = ell + 0.5, self._nu
        # The spline runs on a little below ℓ = 2, where a kink would spoil later interpolation.
        held = nu.clip(0.75 * known[0], known[-1])
        # The correction is flat at low ℓ and then falls, so this weight levels it.
        level, known_level = (1 + (v / known[len(known) // 2]) ** 2 for v in (held, known))
        matrix = spline_matrix(np.log(known), np.log(held)) * known_level / level[:, None]
        matrix *= np.maximum(nu / known[-1], 1)[:, None] ** TAIL_POWER
        return np.ascontiguousarray(matrix.T * (SPAN / self._size))


def has_thin_bins(bins: RedshiftBins) -> bool:
    """Whether some bin is so thin that its spectrum keeps the baryon wiggles to high ℓ."""
    return _frequencies(bins)[0] > THIN_BIN


def _bessel_factors(nu: Array, frequency: Array) -> list[Array]:
    """For each kind of kernel, G̃ / G of the mode χ^(iω), as [ν, 1, ω]. A last row is Limber's.

    They follow from ∫ dt t^(s − 1) j_ℓ(t) = 2^(s − 2) √π Γ((ℓ + s)/2) / Γ((3 + ℓ − s)/2), at
    s = 3/2 + iω for j_ℓ, and at s − 2 for j_ℓ / t² and, after integrating by parts, for j_ℓ″.
    """
    nu, mode = nu[:, None], 1j * frequency
    plain = np.exp(2j * loggamma((nu + 1 + mode) / 2).imag + mode * np.log(2 / nu))
    over_square = plain / ((nu - 1 + mode) * (nu + 1 - mode))
    exact = RadialKernels(
        density=plain,
        velocity=over_square * (0.25 + frequency**2),
        convergence=over_square * (nu**2 - 0.25),
        shear=over_square * nu**2,
    )
    return [
        np.vstack([np.asarray(factors), np.full(len(frequency), name != "velocity")])[:, None]
        for name, factors in exact._asdict().items()
    ]


def _frequencies(bins: RedshiftBins) -> tuple[float, float]:
    """The typical and the highest frequency in ln χ that any bin's kernel holds.

    A rough χ(z) is enough for this, and keeps the grid the same for all cosmologies.
    """
    size = 4 * SIZES[-1]
    distance = bins.z / (1 + 0.3 * bins.z)
    grid = distance[-1] * np.exp(PADDING + SPAN * (np.arange(size) / size - 1))
    kernels = np.array([np.interp(grid, distance, n, left=0, right=0) for n in bins.n])
    kernels *= (1 - fade_out(np.log(grid / grid[0]), 0, NEAR_FADE)) / np.sqrt(grid)
    energy = np.abs(fft.rfft(kernels)) ** 2
    finer = np.cumsum(energy[:, ::-1], axis=1)[:, ::-1]
    share = (finer / (finer[:, :1] + 1e-300)).max(axis=0)
    # A third of a Gaussian's energy lies beyond its rms frequency.
    typical, highest = (np.count_nonzero(share > limit) for limit in (1 / 3, UNRESOLVED_SHARE))
    return 2 * np.pi / SPAN * typical, 2 * np.pi / SPAN * highest
