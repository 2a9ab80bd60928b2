"""The whole prediction in one object: the stages of a pipeline, for use from Python."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from shearlike.errors import InputError, suggestion
from shearlike.jobs.threads import one_blas_thread
from shearlike.messages import quiet
from shearlike.numerics.arrays import Array
from shearlike.stages.band_powers import BandPowersStage
from shearlike.stages.calibration import CalibrationOptions, CalibrationStage
from shearlike.stages.cosebis import CosebisStage
from shearlike.stages.lenses import SPECTRUM_OF, photoz_section
from shearlike.stages.limber import LimberOptions, LimberStage
from shearlike.stages.nz import NzOptions, NzStage
from shearlike.stages.parameters import (
    ALIGNMENT,
    CALIBRATION,
    HALO_MODEL,
    PHOTOZ,
    Key,
    Parameter,
    resolve,
)
from shearlike.stages.photoz import PhotozOptions, PhotozStage
from shearlike.stages.power import Backend, PowerOptions, PowerStage
from shearlike.stages.row import Stage, StageRow
from shearlike.stages.state import State
from shearlike.stages.survey import CovarianceModel, SurveyOptions
from shearlike.stages.theory_vector import TheoryReader
from shearlike.stages.xi import XiOptions, XiStage
from shearlike.theory.cosmology import Cosmology
from shearlike.theory.parameter_names import defining_values
from shearlike.theory.redshift import RedshiftBins, check_distribution, coarsened
from shearlike.vectors.layout import (
    FILTERED,
    GALAXY_CMB_CL,
    SHEAR_CL,
    SHEAR_CMB_CL,
    XI_MINUS,
    XI_PLUS,
    Layout,
)
from shearlike.vectors.spectra import PairSpectra

PREDICTED = (XI_PLUS, XI_MINUS, SHEAR_CL, *FILTERED, SHEAR_CMB_CL, *SPECTRUM_OF)
LENS = "lens"
LENS_PHOTOZ = photoz_section(LENS)
# By stage, the options of its module that mean something without files and sections.
OPTIONS = {
    "photoz": ("bias_covariance_file", "modes_file", "modes_z"),
    "photoz_lens": ("lens_modes_file", "lens_modes_z"),
    "power": tuple(PowerOptions.model_fields),
    "limber": ("ia", "ell_min", "ell_max", "n_ell", "accuracy", "non_limber", "rsd"),
    "xi": ("sky", "bin_average", "theta_edges"),
    "cosebis": ("theta_min", "theta_max"),
    "band_powers": ("theta_min", "theta_max", "apodisation"),
}
FILTERED_STAGES: dict[str, Any] = {"cosebis": CosebisStage, "band_powers": BandPowersStage}
IF_LEFT_OUT = (
    (PHOTOZ, "bias_", 0.0),
    (PHOTOZ, "uncorr_bias_", 0.0),
    (PHOTOZ, "width_", 1.0),
    (LENS_PHOTOZ, "bias_", 0.0),
    (LENS_PHOTOZ, "width_", 1.0),
    (CALIBRATION, "m", 0.0),
)
FINE_TABLE = 2000  # rows of n(z), beyond which shifting it would dominate the cost


class ShearModel:
    """The theory for a data vector, as a function of the cosmology and the nuisance parameters.

    It predicts ξ±, COSEBIs, band powers, γt, w and their spectra C_ℓ. It runs the same code as the
    CosmoSIS modules, so it gives the same numbers as a pipeline. Call it with parameters for one
    prediction, or give it to an `Analysis` to fit data.

    Parameters
    ----------
    bins : RedshiftBins
        The n(z) of the source galaxies, from `read_nz` or `smail`.
    layout : Layout
        The points to predict, such as `data.layout`.
    lenses : RedshiftBins or "source", optional
        The n(z) of the lens galaxies, which γt and w need, or "source" if they are the sources
        themselves. Their parameters are the linear biases `b1`, `b2`, … and, for magnification,
        `alpha_1`, `alpha_2`, …. Each sample has its own redshift shifts, as
        `wl_photoz_errors--bias_1` and `lens_photoz_errors--bias_1`.
    backend : str or callable, optional
        What computes the matter power spectrum: "camb_emulated" (the default, an emulator of CAMB
        that comes trained), "camb", or "eisenstein_hu" (good only to a few per cent). Or an object
        such as `Camb()`.
    **options
        The other options of the modules, under their names in an ini file:

        - `nonlinear`, `k_max` and the other options of the matter power spectrum;
        - `ia`, the model of intrinsic alignments: "none" (the default), "nla", "nla_mass" or
          "tatt";
        - `bin_average` and `theta_edges` (arcminutes), which say how to average over angular bins
          if the layout has no edges, and `sky`, which is "curved" (the default) or "flat";
        - `theta_min` and `theta_max` (arcminutes), the range that COSEBIs or band powers were
          measured over, unless the layout records it, and the band powers' `apodisation`;
        - `non_limber` and `rsd`, for the lenses, which are both on by default;
        - `bias_covariance_file`, for correlated redshift shifts;
        - `modes_file` and `modes_z`, for modes of variation of the n(z), which for the lenses are
          `lens_modes_file` and `lens_modes_z`;
        - `accuracy`, which refines the numerical integrals.

    Notes
    -----
    Parameters have the names of a CosmoSIS values file, in upper or lower case: `omega_m`, `S_8`,
    `h0`, the alignment amplitude `A`, the redshift shifts `bias_1`, `bias_2`, …, the multiplicative
    shear biases `m1`, `m2`, …, and so on. `parameters` lists them all. Where two share a name,
    write `section--name`, as in `halo_model_parameters--A`. A bin's shift or shear bias that is
    left out is 0, and its `width_i` is 1.

    Examples
    --------
    >>> from shearlike import Angles, Layout, smail
    >>> angles = Angles.bins([5, 20, 80])
    >>> model = ShearModel(smail(bins=2), Layout.shear(2, plus=angles, minus=angles), ia="nla")
    >>> model(omega_m=0.3, S_8=0.8, omega_b=0.05, h0=0.7, n_s=0.96, A=1, bias_2=0.01).shape
    (12,)
    """

    def __init__(
        self,
        bins: RedshiftBins,
        layout: Layout,
        *,
        lenses: RedshiftBins | Literal["source"] | None = None,
        backend: str | Backend | None = None,
        **options: Any,
    ) -> None:
        if not (isinstance(bins, RedshiftBins) and isinstance(layout, Layout)):
            raise InputError("ShearModel takes an n(z), from read_nz or smail, and then a Layout.")
        check_distribution(*bins)
        if others := [name for name, kind in layout.kinds.items() if kind not in PREDICTED]:
            raise InputError(
                f"{', '.join(others)} is not xi+, xi-, COSEBIs, band powers, gamma_t, w or one of "
                "their spectra. Cut it from the layout."
            )
        self._lens_bins = lenses if isinstance(lenses, RedshiftBins) else None
        if self._lens_bins:
            check_distribution(*self._lens_bins)
        elif lenses is not None and not (isinstance(lenses, str) and lenses == "source"):
            raise InputError("lenses must be an n(z), from read_nz or smail, or 'source'.")
        of_lenses = [name for name, kind in layout.kinds.items() if kind in SPECTRUM_OF]
        if of_lenses and lenses is None:
            raise InputError(
                f"the layout has {', '.join(of_lenses)}. Give the lenses' n(z), as "
                "lenses=read_nz(path, sample='lens'). Or keep only the shear, as in "
                "data.cut(data_sets='xip xim')."
            )
        known = [name for names in OPTIONS.values() for name in names]
        for name in options.keys() - set(known):
            raise InputError(f"there is no option '{name}'. {suggestion(name, known)}")
        self.bins, self.layout = bins, layout
        self._backend = backend if callable(backend) else None
        options["backend"] = None if callable(backend) else backend
        self._options = {
            stage: {name: options[name] for name in names if name in options}
            for stage, names in OPTIONS.items()
        }
        self._options["limber"]["lenses"] = LENS if self._lens_bins else lenses
        self._options["limber"]["cmb_lensing"] = any(
            kind in (SHEAR_CMB_CL, GALAXY_CMB_CL) for kind in layout.kinds.values()
        )
        if options.get("ia") == "spectra":
            raise InputError("ia = spectra needs a module that makes them. Use Analysis.from_ini.")
        self._names: dict[str, list[str]] = {}
        lens_count = len((self._lens_bins or bins).n)
        for stage in self.stages([PHOTOZ, LENS_PHOTOZ, CALIBRATION]):
            count = lens_count if stage.name == f"photoz_{LENS}" else len(bins.n)
            self._names |= stage.parameter_names(count)
            if isinstance(stage, LimberStage) and stage.lenses:
                self._names |= stage.lenses.parameter_names(lens_count)
        self._rows: dict[tuple[str, ...], tuple[StageRow, list[Key]]] = {}
        self._reader = TheoryReader(layout, np.ones(len(layout), dtype=bool))

    @property
    def parameters(self) -> dict[str, list[str]]:
        """The names of the parameters that this model accepts, by section of a values file."""
        return {section: list(names) for section, names in self._names.items() if names}

    def __call__(
        self, values: Cosmology | Mapping[str, float] | None = None, /, **more: float
    ) -> Array:
        """Predict the data vector.

        Parameters
        ----------
        values : dict or Cosmology, optional
            The parameters by name, or the cosmological ones as a `Cosmology`.
        **more : float
            Any or all of the parameters, as keywords.

        Returns
        -------
        (p,) array
            The theory for each point of `layout`, in its order.

        Raises
        ------
        InputError
            If a parameter is missing or unknown, or the model does not exist at these values.
        """
        return self._reader(self._run(values, more)[1])

    def spectra(
        self, values: Cosmology | Mapping[str, float] | None = None, /, **more: float
    ) -> PairSpectra:
        """Predict the convergence power spectra C_ℓ of all pairs of source bins.

        They include any intrinsic alignments and multiplicative shear bias. The parameters are
        given as for a prediction.

        Returns
        -------
        PairSpectra
            Its `x` holds the multipoles, and `pair(i, j)` gives the spectrum of bins i and j, which
            count from 1.
        """
        return self._run(values, more)[1].spectra(SHEAR_CL)

    def covariance(
        self,
        values: Cosmology | Mapping[str, float],
        /,
        *,
        terms: str | Sequence[str] | None = None,
        **survey: Any,
    ) -> Array:
        """Compute the analytic covariance of the data vector, at these parameters.

        Parameters
        ----------
        values : dict or Cosmology
            The parameters, as for a prediction.
        terms : str or sequence of str, optional
            The terms to add up, from "cosmic_variance", "mixed", "noise", "super_sample",
            "connected" and "calibration". By default, all of them.
        **survey
            The options of an ini file's [survey] section: `area` (square degrees), `density` (per
            square arcminute) and `shape_noise` (per component), and perhaps `lens_density`,
            `mask_file` or `m_error`.

        Returns
        -------
        (p, p) array
            The covariance, in the order of `layout`.
        """
        options, (row, state) = SurveyOptions.parse(survey), self._run(values, {})
        return CovarianceModel(row, state)(self.layout, options, terms)

    def with_priors(self, priors: Mapping[str, Any]) -> tuple[list[Stage[Any]], list[Parameter]]:
        """New stages for these parameters, and the parameters with any that are implied."""
        parameters: dict[Key, Parameter] = {}
        for name, prior in priors.items():
            if name.lower() == "a" and not any(map(self._names.get, (ALIGNMENT, HALO_MODEL))):
                raise InputError("'A' is the amplitude of alignments. Pass ia='nla' to the model.")
            parameter = Parameter.given_as(*resolve(name, self._names), prior)
            if parameters.setdefault(parameter.key, parameter) is not parameter:
                raise InputError(f"'{name}' is given twice. Keep one.")
        for section, prefix, default in IF_LEFT_OUT:
            bins = self._lens_bins if self._lens_bins and section == LENS_PHOTOZ else self.bins
            per_bin = [(section, f"{prefix}{n}") for n in range(1, len(bins.n) + 1)]
            if any(key in parameters for key in per_bin):
                for key in per_bin:
                    parameters.setdefault(key, Parameter.given_as(*key, default))
        return self.stages({section for section, _ in parameters}), list(parameters.values())

    def stages(self, sections: Collection[str]) -> list[Stage[Any]]:
        """New stages, without those of nuisance parameters that are in none of these sections."""
        options, bins = self._options, self.bins
        shifts = PHOTOZ in sections or any(options["photoz"].values())
        if shifts and len(bins.z) > FINE_TABLE:
            bins = coarsened(bins)
        stages: list[Stage[Any]] = [NzStage(NzOptions.parse({}), "nz", bins)]
        if shifts:
            stages.append(PhotozStage(PhotozOptions.parse(options["photoz"]), "photoz"))
        modes = {name.removeprefix("lens_"): x for name, x in options["photoz_lens"].items()}
        if lenses := self._lens_bins:
            lenses = coarsened(lenses) if len(lenses.z) > FINE_TABLE else lenses
            stages.append(NzStage(NzOptions.parse({"sample": LENS}), f"nz_{LENS}", lenses))
            if LENS_PHOTOZ in sections or any(modes.values()):
                errors = PhotozOptions.parse({"sample": LENS, "bias_section": LENS_PHOTOZ} | modes)
                stages.append(PhotozStage(errors, f"photoz_{LENS}"))
        elif any(modes.values()):
            raise InputError("lens_modes_file needs the lenses' own n(z). Give it as lenses.")
        stages.append(PowerStage(PowerOptions.parse(options["power"]), "power", self._backend))
        stages.append(LimberStage(LimberOptions.parse(options["limber"]), "limber", self.layout))
        xi = XiOptions.parse(options["xi"])
        if any(kind.angular for kind in self.layout.kinds.values()):
            stages.append(XiStage(xi, "xi", self.layout))
        else:
            xi.refuse(*OPTIONS["xi"], because="without xi+ or xi-, gamma_t or w")
        unused = {*options["cosebis"], *options["band_powers"]}
        for name, stage_type in FILTERED_STAGES.items():
            if set(stage_type.kinds) & set(self.layout.kinds.values()):
                given = stage_type.options_type.parse(options[name])
                stages.append(stage_type(given, name, self.layout))
                unused -= set(OPTIONS[name])
        for name in unused:
            raise InputError(f"'{name}' has no effect on these statistics. Remove it.")
        if CALIBRATION in sections:
            stages.append(CalibrationStage(CalibrationOptions.parse({}), "calibration"))
        return stages

    def _run(
        self, values: Cosmology | Mapping[str, float] | None, more: dict[str, float]
    ) -> tuple[StageRow, State]:
        given = defining_values(values) if isinstance(values, Cosmology) else dict(values or {})
        if twice := given.keys() & more.keys():
            raise InputError(f"'{twice.pop()}' is given twice. Keep one.")
        given |= more
        with one_blas_thread():
            if (names := tuple(given)) not in self._rows:
                self._rows[names] = self._prepare(given)
            row, keys = self._rows[names]
            state = row.new_state(zip(keys, given.values(), strict=True))
            for stage in row.stages:
                stage.run(state)
        return row, state

    def _prepare(self, values: Mapping[str, float]) -> tuple[StageRow, list[Key]]:
        stages, parameters = self.with_priors(values)
        row = StageRow(stages, parameters, has_priors=False)
        if row.varied:
            raise InputError(f"{row.varied[0].name} must be a number. Priors go to an Analysis.")
        with quiet():
            row.prepare()
        return row, [parameter.key for parameter in parameters[: len(values)]]
