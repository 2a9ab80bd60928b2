"""`shearlike measure`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shearlike.cli.outputs import EnsembleFile
from shearlike.cli.running import Mpi, Workers, ranks
from shearlike.errors import InputError

if TYPE_CHECKING:
    from shearlike.theory.statistics.filtered import FilteredStatistic


def measure(
    catalogues: Annotated[
        list[Path],
        typer.Argument(
            exists=True,
            dir_okay=False,
            help="The shear catalogues, in FITS, HDF5 or text: one file for each realisation.",
        ),
    ],
    out: EnsembleFile,
    theta: Annotated[
        tuple[float, float, int],
        typer.Option(
            metavar="MIN MAX BINS",
            help="The smallest and largest angle in arcminutes, and the number of log-spaced "
            "bins. COSEBIs and band powers are integrated over these bins.",
        ),
    ],
    shear: Annotated[
        tuple[str, str], typer.Option(metavar="G1 G2", help="The names of the two shear columns.")
    ],
    cosebis: Annotated[
        int | None,
        typer.Option(metavar="MODES", help="Save this many COSEBI modes in place of xi+ and xi-."),
    ] = None,
    band_powers: Annotated[
        tuple[float, float, int] | None,
        typer.Option(
            metavar="ELL_MIN ELL_MAX BANDS",
            help="Save band powers, in these log-spaced bands, in place of xi+ and xi-.",
        ),
    ] = None,
    apodisation: Annotated[
        float | None,
        typer.Option(
            help="The width in ln theta over which band powers fade xi out at each end; by "
            "default 0.5, as in KiDS."
        ),
    ] = None,
    position: Annotated[
        tuple[str, str],
        typer.Option(metavar="RA DEC", help="The names of the two position columns."),
    ] = ("ra", "dec"),
    unit: Annotated[
        str, typer.Option(help="The unit of the positions: deg, rad, arcmin or arcsec.")
    ] = "deg",
    flat: Annotated[
        bool, typer.Option("--flat", help="The positions are x and y on a plane.")
    ] = False,
    flip_g1: Annotated[bool, typer.Option("--flip-g1", help="Change the sign of G1.")] = False,
    flip_g2: Annotated[bool, typer.Option("--flip-g2", help="Change the sign of G2.")] = False,
    weight: Annotated[str | None, typer.Option(help="The name of a column of weights.")] = None,
    tomography: Annotated[
        str | None,
        typer.Option(
            help="The name of a column of redshifts or bin numbers, which --edges divides into "
            "tomographic bins."
        ),
    ] = None,
    edges: Annotated[
        str,
        typer.Option(
            help="The edges of the tomographic bins, as 0.1,0.5,1.2. Each bin includes its "
            "lower edge."
        ),
    ] = "",
    table: Annotated[
        str | None,
        typer.Option(
            help="The name or number of the table to read, if a file has several with these "
            "columns."
        ),
    ] = None,
    lenses: Annotated[
        str | None,
        typer.Option(
            help="Also measure gamma_t and w, with these lens catalogues. Name them after each "
            "shear catalogue, as lenses/{name} or {stem}_lens.fits."
        ),
    ] = None,
    randoms: Annotated[
        str | None,
        typer.Option(
            help="The lenses' random points: one file for all realisations, or a name like "
            "that of --lenses."
        ),
    ] = None,
    lens_position: Annotated[
        tuple[str, str] | None,
        typer.Option(
            metavar="RA DEC",
            help="The position columns of the lenses and the randoms; by default those of "
            "--position.",
        ),
    ] = None,
    lens_weight: Annotated[str | None, typer.Option(help="As --weight, for the lenses.")] = None,
    lens_tomography: Annotated[
        str | None, typer.Option(help="As --tomography, for the lenses.")
    ] = None,
    lens_edges: Annotated[str | None, typer.Option(help="As --edges, for the lenses.")] = None,
    lens_table: Annotated[str | None, typer.Option(help="As --table, for the lenses.")] = None,
    random_weight: Annotated[str | None, typer.Option(help="As --weight, for the randoms.")] = None,
    random_tomography: Annotated[
        str | None,
        typer.Option(
            help="A column of the randoms that --lens-edges divides into bins; by default all "
            "bins share the randoms."
        ),
    ] = None,
    random_table: Annotated[str | None, typer.Option(help="As --table, for the randoms.")] = None,
    bin_slop: Annotated[
        float,
        typer.Option(
            min=0, help="TreeCorr's bin_slop, which trades accuracy for speed. 0 is exact."
        ),
    ] = 0.05,
    area: Annotated[
        float | None,
        typer.Option(
            min=0,
            help="The area of one catalogue in square degrees. It is recorded, so that "
            "survey_area can scale the mocks' covariance.",
        ),
    ] = None,
    workers: Workers = None,
    mpi: Mpi = False,
) -> None:
    """Measure mock data vectors from your own galaxy catalogues, with TreeCorr.

    It measures xi+ and xi-, with gamma_t and w if there are lenses, or else COSEBIs or band powers.
    Run the command again to resume it, or to add more catalogues.
    """
    from shearlike.cli.ensembles import build_ensemble, check_target
    from shearlike.formats.ensemble_file import read_npz
    from shearlike.jobs.workers import affordable_workers
    from shearlike.mocks.catalogues import Catalogues, Columns, LensFiles
    from shearlike.vectors.angles import Angles
    from shearlike.vectors.spectra import ARCMIN

    with ranks(mpi) as world:
        columns = Columns(
            position=position,
            shear=shear,
            unit=unit,
            flat=flat,
            flips=(flip_g1, flip_g2),
            weight=weight,
            tomography=tomography,
            edges=_edges("--edges", edges),
            table=table,
        )
        lens_files = None
        of_lenses = (lens_position, lens_weight, lens_tomography, lens_edges, lens_table)
        if lenses and randoms:
            placed = Columns(position=lens_position or position, unit=unit, flat=flat)
            bounds = _edges("--lens-edges", lens_edges or "")
            lens_files = LensFiles(
                lenses=lenses,
                randoms=randoms,
                columns=replace(
                    placed,
                    weight=lens_weight,
                    tomography=lens_tomography,
                    edges=bounds,
                    table=lens_table,
                ),
                random_columns=replace(
                    placed,
                    weight=random_weight,
                    tomography=random_tomography,
                    edges=bounds if random_tomography else (),
                    table=random_table,
                ),
            )
        elif any((lenses, randoms, *of_lenses, random_weight, random_tomography, random_table)):
            raise InputError("gamma_t and w need both --lenses and --randoms. Give the two.")
        angles, statistic = (
            Angles.log_spaced(*theta),
            _statistic(theta, cosebis, band_powers, apodisation),
        )
        if statistic:
            low, high = (end / ARCMIN for end in statistic.support.limits)
            angles = Angles.log_spaced(low, high, theta[2])
        # One catalogue at a time keeps the memory of one; TreeCorr's threads use the cores.
        threads = 1 if world else workers or affordable_workers(1)
        recipe = Catalogues(
            catalogues, columns, angles, bin_slop, area, threads, statistic, lens_files
        )
        check_target(out, len(catalogues), len(recipe.layout))
        build_ensemble(recipe, len(catalogues), out, workers=1, world=world)
        if world and world.rank:
            return
        if recipe.has_reversed_g2(ensemble := read_npz(out)):
            print(
                f"WARNING: the sign of {shear[1]} seems to be wrong. xi- is about 0 beside a "
                "strong xi+, and appears when that sign is changed. TreeCorr takes x to point "
                f"west, and y north. Measure again {'without' if flip_g2 else 'with'} --flip-g2, "
                "to another --out."
            )
        elif recipe.has_negative_gamma_t(ensemble):
            print(
                f"WARNING: gamma_t is negative, so the signs of both {shear[0]} and {shear[1]} "
                "seem to be wrong. Measure again to another --out, "
                f"{'without' if flip_g1 else 'with'} --flip-g1 and "
                f"{'without' if flip_g2 else 'with'} --flip-g2."
            )


def _edges(option: str, text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.replace(",", " ").split()))
    except ValueError:
        raise InputError(f"{option} {text}: give numbers, as 0.1,0.5,1.2.") from None


def _statistic(
    theta: tuple[float, float, int],
    modes: int | None,
    bands: tuple[float, float, int] | None,
    apodisation: float | None,
) -> "FilteredStatistic | None":
    from shearlike.theory.statistics.band_powers import APODISATION, BandPowers, log_bands
    from shearlike.theory.statistics.cosebis import Cosebis

    if bands is None:
        if apodisation is not None:
            raise InputError("--apodisation has no effect without --band-powers. Remove it.")
        return None if modes is None else Cosebis(*theta[:2], modes)
    if modes is not None:
        raise InputError("give either --cosebis or --band-powers, each with its own --out.")
    width = APODISATION if apodisation is None else apodisation
    return BandPowers(*theta[:2], log_bands(*bands), width)
