import numpy as np
from scipy import integrate, special

from shearlike.theory.covariance import gaussian_covariance
from shearlike.vectors.angles import Angles
from shearlike.vectors.layout import Layout
from shearlike.vectors.spectra import ARCMIN, PairSpectra, all_pairs

EDGES = np.array([6.0, 12, 24])
LAYOUT = Layout.shear(2, plus=Angles.bins(EDGES), minus=Angles.bins(EDGES))
ELL = np.geomspace(0.5, 1e6, 200)
AMPLITUDES = np.array([[1.0, 0.8], [0.8, 2.0]])


def shape(ell):
    return 1e-8 * (ell / 300) ** 2 * np.exp(-ell / 300)


def spectra(amplitude):
    pairs = all_pairs(2)
    rows = [amplitude * AMPLITUDES[i - 1, j - 1] * shape(ELL) for i, j in pairs]
    return PairSpectra(ELL, np.array(rows), pairs)


def test_pure_noise_matches_explicit_galaxies():
    """Random shapes at random places in a periodic square, with every pair counted."""
    random, side, count, sigma = np.random.default_rng(0), 100.0, 150, 0.29
    places = random.uniform(0, side, (2, count, 2))
    normal = random.normal(0, sigma, (2, 2, 6000, count))
    shapes = normal[0] + 1j * normal[1]
    measured = []
    for name, (i, j), low, high in zip(
        LAYOUT.statistic, np.array(LAYOUT.pairs()) - 1, LAYOUT.lower, LAYOUT.upper, strict=True
    ):
        apart = ((places[i][:, None] - places[j] + side / 2) % side - side / 2) @ [1, 1j]
        paired = (abs(apart) > low / ARCMIN) & (abs(apart) < high / ARCMIN)
        rotation = 1 if name == "xip" else np.exp(-4j * np.angle(apart))
        other = shapes[j].conj() if name == "xip" else shapes[j]
        measured.append(np.sum(shapes[i] @ (paired * rotation) * other, axis=1).real / paired.sum())
    expected = gaussian_covariance(
        LAYOUT, spectra(0), area=(side / 60) ** 2, density=count / side**2, shape_noise=sigma
    )
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    np.testing.assert_allclose(np.cov(measured) / scale, expected / scale, atol=0.12)


def test_signal_terms_match_direct_integration():
    density, sigma, area = np.array([2.0, 5.0]), np.array([0.25, 0.3]), 300.0
    found = gaussian_covariance(LAYOUT, spectra(1), area=area, density=density, shape_noise=sigma)
    found -= gaussian_covariance(LAYOUT, spectra(0), area=area, density=density, shape_noise=sigma)

    ell = np.linspace(0, 8000, 4001)
    theta = np.linspace(LAYOUT.lower, LAYOUT.upper, 41).T[:, None]
    order = np.where(LAYOUT.statistic == "xip", 0, 4)[:, None, None]
    kernels = integrate.simpson(special.jv(order, ell[:, None] * theta) * theta)
    kernels /= integrate.simpson(theta)
    noise = np.diag(sigma**2 * ARCMIN**2 / density)[..., None]
    total, pairs = AMPLITUDES[..., None] * shape(ell) + noise, np.array(LAYOUT.pairs()) - 1
    expected = np.empty_like(found)
    for a, b in np.ndindex(found.shape):
        (i, j), (k, m) = pairs[a], pairs[b]
        wick = [c[i, k] * c[j, m] + c[i, m] * c[j, k] for c in (total, noise)]
        expected[a, b] = np.trapezoid(ell * kernels[a] * kernels[b] * (wick[0] - wick[1]), ell)
    expected /= 2 * np.pi * area * np.radians(1) ** 2
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    np.testing.assert_allclose(found / scale, expected / scale, atol=1e-4)
