"""The N5K challenge of going beyond Limber's approximation (Leonard et al., arXiv:2212.04291)."""

import numpy as np
import pyccl

from shearlike.theory.cosmology import HUBBLE_DISTANCE
from shearlike.theory.matter.analytic import Matter
from shearlike.theory.matter.background import Distances
from shearlike.theory.matter.power_grid import PowerSpectrum, resample, wavenumbers
from shearlike.theory.model import ShearModel
from shearlike.theory.redshift import RedshiftBins, coarsened
from shearlike.vectors.layout import GALAXY_CL, GALAXY_SHEAR_CL, SHEAR_CL
from shearlike.vectors.spectra import ARCMIN, all_pairs, ordered_pairs, pair_indices
from support.lenses import layout_of

COSMOLOGY = {"omega_m": 0.3156, "omega_b": 0.0492, "h0": 0.6727, "n_s": 0.9645, "a_s": 2.12107e-9}
LENSES, SOURCES = 10, 5
PAIRS = {
    GALAXY_CL: all_pairs(LENSES),
    GALAXY_SHEAR_CL: ordered_pairs(LENSES, SOURCES),
    SHEAR_CL: all_pairs(SOURCES),
}


class Challenge:
    """The inputs and exact spectra for lens bins of "full" or "quarter" width, all in Mpc."""

    def __init__(self, folder, width):
        names = ("background", "pk", f"kernels_{width}width", f"dNdzs_{width}width")
        self.background, self.power, self.kernels, self.counts = (
            dict(np.load(folder / f"{name}.npz")) for name in names
        )
        exact = [np.load(folder / f"benchmarks_nl_{width}_cl{x}.npz") for x in ("gg", "gs", "ss")]
        self.ell, self.exact = exact[0]["ls"], np.vstack([table["cls"] for table in exact])

    def score(self, spectra):
        """The challenge's Δχ² below ℓ = 200, of spectra in the order of `exact`."""
        densities = []
        for name, total in (("cl", 40), ("sh", 27)):
            shares = np.trapezoid(self.counts[f"dNdz_{name}"], self.counts[f"z_{name}"], axis=0)
            densities.append(total / ARCMIN**2 * shares / shares.sum())
        noise = np.diag(np.append(1 / densities[0], 0.28**2 / densities[1]))
        exact, ours = (_matrices(np.reshape(x, self.exact.shape)) for x in (self.exact, spectra))
        error = np.linalg.solve(exact + noise, ours - exact)
        modes = 0.4 * np.diff(self.ell**2) / 2
        return float(
            (modes * np.einsum("lij,lji->l", error, error)[:-1])[self.ell[:-1] < 200].sum()
        )

    def ours(self, **options):
        """A function that gives all the spectra, by the route that a user's model takes."""
        h, background, power = COSMOLOGY["h0"], self.background, self.power
        hubble = background["Ez"] * h / HUBBLE_DISTANCE
        table, k = (
            PowerSpectrum(power["z"], power["k"] / h, power["pk_nl"] * h**3),
            wavenumbers(1).k,
        )
        table = PowerSpectrum(table.z, k, resample(table, k))
        distances = Distances(background["z"], background["chi"], hubble)
        matter = Matter(distances, None, table, table, 0.8, COSMOLOGY["a_s"])
        z, kernels = self.kernels["z_cl"], self.kernels["kernels_cl"]
        lenses = RedshiftBins(z, kernels * np.gradient(self.kernels["chi_cl"], z))
        bias = {f"b{n}": b for n, b in enumerate(np.trapezoid(lenses.n, z), 1)}
        model = ShearModel(
            coarsened(RedshiftBins(self.counts["z_sh"], self.counts["dNdz_sh"].T)),
            layout_of(PAIRS, self.ell, spin_factor=True),
            lenses=coarsened(lenses),
            backend=lambda cosmology: matter,
            rsd=False,
            **options,
        )
        return lambda: model(COSMOLOGY | bias)

    def pyccl(self):
        """The same with pyccl's FKEM below ℓ = 200, set finely enough to pass at full width."""
        background, power, kernels = self.background, self.power, self.kernels
        spectra = [
            {"a": 1 / (1 + power["z"][::-1]), "k": power["k"], "delta_matter:delta_matter": p[::-1]}
            for p in (power["pk_lin"], power["pk_nl"])
        ]
        universe = pyccl.CosmologyCalculator(
            Omega_c=COSMOLOGY["omega_m"] - COSMOLOGY["omega_b"],
            Omega_b=COSMOLOGY["omega_b"],
            h=COSMOLOGY["h0"],
            n_s=COSMOLOGY["n_s"],
            A_s=COSMOLOGY["a_s"],
            background={
                "a": 1 / (1 + background["z"][::-1]),
                "chi": background["chi"][::-1],
                "h_over_h0": background["Ez"][::-1],
            },
            pk_linear=spectra[0],
            pk_nonlin=spectra[1],
        )

        def tracers(name, **derivatives):
            for kernel in kernels[f"kernels_{name}"]:
                tracer = pyccl.Tracer()
                tracer.add_tracer(universe, kernel=(kernels[f"chi_{name}"], kernel), **derivatives)
                yield tracer

        def predict():
            lenses, sources = list(tracers("cl")), list(tracers("sh", der_bessel=-1, der_angles=2))
            fkem = {"l_limber": 200, "non_limber_integration_method": "FKEM", "fkem_Nchi": 2000}
            sides = ((lenses, lenses, fkem), (lenses, sources, fkem), (sources, sources, fkem))
            return [
                pyccl.angular_cl(universe, first[i - 1], second[j - 1], self.ell, **method)
                for (first, second, method), pairs in zip(sides, PAIRS.values(), strict=True)
                for i, j in pairs
            ]

        return predict


def _matrices(spectra):
    """C[ℓ, tracer, tracer], with the lenses first."""
    offsets = ((0, 0), (0, LENSES), (LENSES, LENSES))
    first, second = np.hstack(
        [
            np.add(pair_indices(p), np.c_[list(o)])
            for p, o in zip(PAIRS.values(), offsets, strict=True)
        ]
    )
    matrices = np.zeros((spectra.shape[1], LENSES + SOURCES, LENSES + SOURCES))
    matrices[:, first, second] = matrices[:, second, first] = spectra.T
    return matrices
