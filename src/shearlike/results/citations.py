"""The papers behind the methods and data of a run."""

from collections.abc import Iterator
from typing import NamedTuple

from shearlike.analysis.analysis import Analysis
from shearlike.analysis.like import LikeStage
from shearlike.emulator.backend import EmulatedCamb
from shearlike.likelihood.compression import Moped, Pca
from shearlike.posterior.chain import Chain
from shearlike.results.provenance import Provenance
from shearlike.results.surveys import releases_of
from shearlike.stages.band_powers import BandPowersStage
from shearlike.stages.cosebis import CosebisStage
from shearlike.stages.limber import LimberStage
from shearlike.stages.power import PowerStage
from shearlike.theory.camb_backend import Camb
from shearlike.theory.matter.analytic import EisensteinHu


class Citation(NamedTuple):
    """A paper, and what in the run it is cited for."""

    used_for: str
    paper: str


BACKENDS = {"camb_emulated": EmulatedCamb, "camb": Camb, "eisenstein_hu": EisensteinHu}

LIN = "Lin et al. 2020, arXiv:1905.03779"
JOACHIMI = "Joachimi et al. 2021, arXiv:2007.01844"
CAMB = "Lewis, Challinor and Lasenby 2000, astro-ph/9911177"
NLA = "Bridle and King 2007, arXiv:0705.0166"
SELLENTIN_HEAVENS = "Sellentin and Heavens 2016, arXiv:1511.05969"
DALI = "Sellentin, Quartin and Amendola 2014, arXiv:1401.6892; Sellentin 2015, arXiv:1506.04866"
METHODS = {
    "cosmosis": Citation("CosmoSIS", "Zuntz et al. 2015, arXiv:1409.3409"),
    "getdist": Citation("Contours, by GetDist", "Lewis 2019, arXiv:1910.13970"),
    "pj-hpd": Citation("The projected joint interval", JOACHIMI),
    "tension": Citation("The tension between posteriors", "Raveri and Doux 2021, arXiv:2105.03324"),
    "blinded": Citation("Blinding", "Muir et al. 2020, arXiv:1911.05929"),
    # The matter power spectrum.
    "camb": Citation("CAMB", CAMB),
    "camb_emulated": Citation("CAMB, on which the emulator is trained", CAMB),
    "eisenstein_hu": Citation(
        "The transfer function", "Eisenstein and Hu 1998, astro-ph/9709112; 1999, astro-ph/9710252"
    ),
    "takahashi": Citation(
        "Halofit",
        "Takahashi et al. 2012, arXiv:1208.2701; with massive neutrinos, Bird, Viel and Haehnelt "
        "2012, arXiv:1109.4416",
    ),
    "mead2016": Citation("HMcode-2016", "Mead et al. 2016, arXiv:1602.02154"),
    **dict.fromkeys(
        ["mead2020", "mead2020_feedback"],
        Citation("HMcode-2020", "Mead et al. 2021, arXiv:2009.01858"),
    ),
    # Galaxies and statistics.
    "nla": Citation("NLA alignments", NLA),
    "nla_mass": Citation(
        "NLA alignments that depend on mass", f"{NLA}; Fortuna et al. 2025, arXiv:2409.15416"
    ),
    "tatt": Citation("TATT alignments", "Blazek et al. 2019, arXiv:1708.09247"),
    "non_limber": Citation("Clustering beyond Limber", "Fang et al. 2020, arXiv:1911.11947"),
    "point_mass": Citation("The point mass", "MacCrann et al. 2020, arXiv:1903.07101"),
    "cosebis": Citation("COSEBIs", "Schneider, Eifler and Krause 2010, arXiv:1002.2136"),
    "band_powers": Citation("Band powers", JOACHIMI),
    # The likelihood.
    "analytic": Citation(
        "The analytic covariance",
        "Joachimi, Schneider and Eifler 2008, arXiv:0708.0387; Takada and Hu 2013, arXiv:1302.6994",
    ),
    "pca": Citation("The likelihood of principal components", LIN),
    "moped": Citation("MOPED", "Heavens, Jimenez and Lahav 2000, astro-ph/9911102"),
    **dict.fromkeys(["edgeworth", "knn"], Citation("The non-Gaussian density", LIN)),
    "spectral": Citation(
        "The non-Gaussian density", f"{LIN}; Izbicki, Lee and Schafer 2014, arXiv:1404.7063"
    ),
    **dict.fromkeys(
        ["hartlap", "held_out"],
        Citation("The estimated covariance", "Hartlap, Simon and Schneider 2007, astro-ph/0608064"),
    ),
    **dict.fromkeys(
        ["sellentin_heavens", "student"], Citation("The estimated covariance", SELLENTIN_HEAVENS)
    ),
    "percival": Citation("The estimated covariance", "Percival et al. 2022, arXiv:2108.10402"),
    # Samplers.
    "hmc": Citation("Hamiltonian Monte Carlo steered by DALI", DALI),
    "dali": Citation("DALI", DALI),
    "emcee": Citation("emcee", "Foreman-Mackey et al. 2013, arXiv:1202.3665"),
    "zeus": Citation("zeus", "Karamanis, Beutler and Peacock 2021, arXiv:2105.03468"),
    "nautilus": Citation("nautilus", "Lange 2023, arXiv:2306.16923"),
    "dynesty": Citation("dynesty", "Speagle 2020, arXiv:1904.02180"),
    "polychord": Citation("PolyChord", "Handley, Hobson and Lasenby 2015, arXiv:1506.00171"),
    "multinest": Citation("MultiNest", "Feroz, Hobson and Bridges 2009, arXiv:0809.3437"),
}


def citations(chain: Chain, analysis: Analysis | None, provenance: Provenance) -> list[Citation]:
    """The data first, and then the methods that are ours to know of."""
    used = [*(() if analysis is None else _methods(analysis)), chain.method, "pj-hpd"]
    used += ["blinded"] * provenance.blinded + ["cosmosis"] * bool(chain.settings) + ["getdist"]
    data = [
        Citation(f"The data or n(z) of {release.name}", release.paper)
        for release in releases_of(provenance.redshifts)
    ]
    return list(dict.fromkeys([*data, *(METHODS[name] for name in used if name in METHODS)]))


def _methods(analysis: Analysis) -> Iterator[str]:
    for stage in analysis.row.stages:
        if isinstance(stage, PowerStage):
            named = (name for name, kind in BACKENDS.items() if isinstance(stage.backend, kind))
            if backend := next(named, None):
                yield from (backend, getattr(stage.backend, "nonlinear", stage.options.nonlinear))
        elif isinstance(stage, LimberStage):
            yield stage.options.ia
            yield "non_limber" if stage.options.lenses and stage.options.non_limber else ""
        elif isinstance(stage, CosebisStage | BandPowersStage):
            yield "cosebis" if isinstance(stage, CosebisStage) else "band_powers"
        elif isinstance(stage, LikeStage):
            options, like = stage.options, stage.likelihood
            yield "point_mass" if options.do_pm_marg else ""
            if isinstance(like.compression, Pca | Moped):
                yield type(like.compression).__name__.lower()
            yield from (options.covariance or "", options.density, like.correction_name)
