"""A stage's inputs and outputs, in the standard library's sections of a datablock.

Writing a key for every pair of bins costs more than the physics. So where nobody else could look,
tables are packed: hung on the block object, where the next of our modules finds them. They are
unpacked before another code's module runs. A section is never held in both ways.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from cosmosis.datablock import DataBlock

from shearlike.errors import InputError
from shearlike.inference.problem import Outcome
from shearlike.numerics.arrays import Array
from shearlike.plugin import internals
from shearlike.plugin.internals import read_rows, which_exist, write_rows, write_scalars
from shearlike.stages.lenses import SPECTRUM_OF
from shearlike.stages.parameters import COSMOLOGY, Key
from shearlike.stages.state import DATA_VECTOR, Content, Result, State, missing, section_of
from shearlike.theory.matter.background import Distances, Growth
from shearlike.theory.matter.power_grid import PowerSpectrum
from shearlike.theory.parameter_names import curvature
from shearlike.theory.redshift import RedshiftBins
from shearlike.vectors.layout import BANDS, FILTERED, MODES, SHEAR_CL, SHEAR_CL_BB, Kind
from shearlike.vectors.spectra import ARCMIN, AngularRange, Pairs, PairSpectra, all_pairs

LIKELIHOODS = "likelihoods"
BAND_EDGES = ("l_min_vec", "l_max_vec")
DRAWS_AT_ONCE = 100


class Readers(NamedTuple):
    """What others may look at: any section or only some, and a likelihood's matrices.

    `come_next` says that they may look at any section as soon as this module has finished.
    """

    everything: bool = True
    sections: frozenset[str] = frozenset()
    matrices: bool = False
    draws: list[Array] = []  # noqa: RUF012 (of noise, kept for the next simulated data vectors)
    come_next: bool = False


class BlockState(State):
    """A datablock, seen as a `State`."""

    def __init__(self, block: DataBlock, readers: Readers) -> None:
        self.block, self._readers = block, readers
        packed = vars(block).setdefault("shearlike_packed", ({}, {}, {}))
        self.contents, self.results, self._labels = packed

    def unpack(self) -> None:
        """Move every packed table to its standard keys."""
        tables, self._readers = self.contents.copy(), self._readers._replace(everything=True)
        self.contents.clear()
        for section, table in tables.items():
            if isinstance(table, PairSpectra):
                kind, suffix, sample = self._labels[section]
                self.put_spectra(kind, suffix, table, sample)
            elif not isinstance(table, str):
                self.put(section, table)

    def number(self, section: str, name: str) -> float:
        if (value := internals.read_double(self.block, section, name)) is not None:
            return value
        if not self.has_number(section, name):
            return State({}).number(section, name)  # which refuses
        return float(self.block.get_int(section, name))

    def has_number(self, section: str, name: str) -> bool:
        return bool(self.block.has_value(section, name))

    def names(self, section: str) -> list[str]:
        return [name for _, name in self.block.keys(section)] if section in self.block else []

    def numbers_in(self, section: str) -> dict[str, float]:
        values = {name: self.block[section, name] for name in self.names(section)}
        return {name: float(x) for name, x in values.items() if isinstance(x, int | float)}

    def add_numbers(self, section: str, values: Any) -> list[str]:
        return internals.add_numbers(self.block, section, values)

    def was_read(self) -> set[Key]:
        return internals.parameters_read(self.block)

    def sections(self) -> Iterable[str]:
        return [*self.contents, *self.block.sections()]

    def has(self, section: str) -> bool:
        return section in self.contents or self.block.has_section(section)

    def remove(self, section: str) -> None:
        self.contents.pop(section, None)
        internals.delete_section(self.block, section)

    def vector(self, section: str, name: str) -> Array:
        return np.asarray(read_rows(self.block, section, [name])[0])

    def get(self, section: str, kind: type[Content]) -> Content:
        content: Any = self.contents.get(section)
        if content is None and not self.block.has_section(section):
            raise missing(section)
        if content is None and kind is RedshiftBins:
            names = ["z", *(f"bin_{n + 1}" for n in range(self.block[section, "nbin"]))]
            table = read_rows(self.block, section, names)
            content = RedshiftBins(table[0], table[1:])
        elif content is None and kind is Distances:
            z, transverse, hubble = read_rows(self.block, section, ("z", "d_m", "h"))
            omega_k = curvature(self.number_or(COSMOLOGY, "omega_k", 0.0))
            content = Distances.from_transverse(z, transverse, hubble, omega_k)
        table_or_power: Content = content or PowerSpectrum(  # type: ignore[assignment]
            *self.block.get_grid(section, "z", "k_h", "p_k")
        )
        return table_or_power

    def put(self, section: str, content: Any) -> None:
        if self._packs(section):
            self.contents[section] = content
        elif isinstance(content, PowerSpectrum):
            self.block.put_grid(section, "z", content.z, "k_h", content.k, "p_k", content.p)
        else:
            scalars, columns = self._columns(content)
            write_scalars(self.block, section, scalars)
            write_rows(self.block, section, ["z", *columns], [content.z, *columns.values()])

    def _packs(self, section: str) -> bool:
        readers = self._readers
        return not (
            readers.everything or section in readers.sections or self.block.has_section(section)
        )

    def _columns(self, table: Any) -> tuple[dict[str, float], dict[str, Array]]:
        z = table.z
        if isinstance(table, RedshiftBins):
            bins = {f"bin_{n}": row for n, row in enumerate(table.n, start=1)}
            return {"nz": len(z), "nbin": len(bins)}, bins
        if isinstance(table, Growth):
            growth = table.factor / table.factor[0]
            sigma_8 = self.number(COSMOLOGY, "sigma_8") * growth
            rates = {"f_z": table.rate, "sigma_8": sigma_8, "fsigma_8": sigma_8 * table.rate}
            return {}, {"a": 1 / (1 + z), "d_z": growth, **rates}
        d_m, d_l = table.transverse, table.transverse * (1 + z)
        d_v = np.cbrt(z * d_m * d_m / table.hubble)
        modulus = np.append(-np.inf, 5 * np.log10(d_l[1:]) + 25)
        columns = {"d_c": table.comoving, "d_m": d_m, "d_a": d_m / (1 + z), "d_l": d_l, "d_v": d_v}
        columns |= {"a": 1 / (1 + z), "h": table.hubble, "mu": modulus, "f_ap": d_m * table.hubble}
        if (epochs := table.epochs) is None:
            return {"nz": len(z)}, columns
        columns["rs_dv"] = np.append(np.inf, epochs.rdrag / d_v[1:])
        return {"nz": len(z), "rs_zdrag": epochs.rdrag, **epochs._asdict()}, columns

    def sample_of(self, kind: Kind, suffix: str = "") -> str:
        keys = [(section_of(kind, suffix), name) for name in ("sample_a", "sample_b")]
        samples = [str(self.block[key]) for key in keys[: 2 - kind.symmetric] if key in self.block]
        return " ".join(samples) or super().sample_of(kind, suffix)

    def put_spectra(self, kind: Kind, suffix: str, spectra: PairSpectra, sample: str) -> None:
        block, section = self.block, section_of(kind, suffix)
        internals.delete_section(block, section)
        if self._packs(section):
            self._labels[section] = kind, suffix, sample
            return super().put_spectra(kind, suffix, spectra, sample)
        axis, bins = _axis(kind), spectra.bins
        scalars: dict[str, Any] = {"nbin": bins} if kind.symmetric else {}
        first, second = (
            (bins, bins) if kind.symmetric else map(max, zip(*spectra.pairs, strict=True))
        )
        names = sample.split()
        scalars |= {"nbin_a": first, "nbin_b": second, "sample_a": names[0], "sample_b": names[-1]}
        scalars |= {"is_auto": kind.symmetric, "auto_only": False}
        scalars |= {"sep_name": axis, "save_name": suffix}
        if kind.angular:
            source = section_of(SPECTRUM_OF.get(kind, SHEAR_CL), suffix)
            scalars |= {"cl_section": source, "bin_avg": spectra.edges is not None}
        if ends := spectra.angular_range:
            scalars |= {"theta_min": ends.theta_min * _angle_unit(kind)}
            scalars |= {"theta_max": ends.theta_max * _angle_unit(kind)}
            scalars |= {"apodisation": float(ends.apodisation)} if kind in BANDS else {}
        if kind in BANDS and spectra.edges is not None:
            write_rows(block, section, BAND_EDGES, [spectra.edges[:-1], spectra.edges[1:]])
        write_scalars(block, section, scalars)
        write_rows(block, section, _keys(spectra.pairs, kind.symmetric), spectra.values)
        for name, scales in ((axis, spectra.x), (f"{axis}_edges", spectra.edges)):
            if scales is not None:
                write_rows(block, section, [name], [scales])
                if kind.angular:
                    block.put_metadata(section, name, "unit", "radians")

    def update_spectra(self, kind: Kind, suffix: str, spectra: PairSpectra) -> None:
        if (section := section_of(kind, suffix)) in self.contents:
            self.contents[section] = spectra
            return
        for keys in self._stored_keys(section, kind, spectra.pairs):
            write_rows(self.block, section, keys, spectra.values)

    def spectra(self, kind: Kind, suffix: str = "", pairs: Pairs | None = None) -> PairSpectra:
        block, section = self.block, section_of(kind, suffix)
        if section in self.contents or not block.has_section(section):
            return State.get(self, section, PairSpectra)
        axis, labelled = _axis(kind), section
        if kind == SHEAR_CL_BB and not block.has_value(section, axis):
            labelled = section_of(SHEAR_CL, suffix)  # add_intrinsic writes only the values
        count = next((key for key in ("nbin_a", "nbin") if block.has_value(labelled, key)), None)
        pairs = pairs or self._stored_pairs(section, kind)
        # A table with too few bins is read whole, and the caller reports what it lacks.
        if kind.symmetric and count and max(map(max, pairs)) > block[labelled, count]:
            pairs = all_pairs(int(block[labelled, count]))
        averaged = block.has_value(section, "bin_avg") and block[section, "bin_avg"]
        edges = self.vector(section, f"{axis}_edges") if averaged else None
        keys, *copies = self._stored_keys(section, kind, pairs)
        if kind in BANDS:
            lower, upper = read_rows(block, section, BAND_EDGES)
            x, edges = np.sqrt(lower * upper), np.append(lower, upper[-1])
        else:
            x = self.vector(labelled, axis)
        values = read_rows(block, section, keys)
        if values.shape[1] != len(x):
            raise InputError(
                f"'{section}' has {values.shape[1]} values in a row, for {len(x)} of {axis}. "
                "Check the module that writes it."
            )
        if copies and not np.array_equal(values, read_rows(block, section, copies[0]), True):
            raise InputError(
                f"'{section}' holds a pair of bins both as bin_i_j and as bin_j_i, with different "
                "values. Make the module that edits it keep to the keys that are there."
            )
        return PairSpectra(x, values, pairs, edges, self._angular_range(section, kind))

    def _angular_range(self, section: str, kind: Kind) -> AngularRange | None:
        keys = AngularRange._fields[: 3 if kind in BANDS else 2]
        if kind not in FILTERED or not all(self.has_number(section, key) for key in keys):
            return None
        low, high, *width = (self.number(section, key) for key in keys)
        return AngularRange(low / _angle_unit(kind), high / _angle_unit(kind), *width)

    def _stored_pairs(self, section: str, kind: Kind) -> Pairs:
        keys = filter(None, (re.fullmatch(r"bin_(\d+)_(\d+)", key) for key in self.names(section)))
        if not (pairs := {(int(key[1]), int(key[2])) for key in keys}):
            raise InputError(f"'{section}' has no bin_i_j. Check the module that writes it.")
        return tuple(sorted({(min(p), max(p)) for p in pairs} if kind.symmetric else pairs))

    def _stored_keys(self, section: str, kind: Kind, pairs: Pairs) -> list[Sequence[str]]:
        """Each pair's key, and a second such list if some are there as both bin_2_1 and bin_1_2."""
        usual, other = _keys(pairs, kind.symmetric), _keys(pairs, False)
        if not (kind.symmetric and any(which_exist(self.block, section, _swapped(pairs)))):
            return [usual]
        one, two = (
            np.where(which_exist(self.block, section, first), first, second).tolist()
            for first, second in ((usual, other), (other, usual))
        )
        return [one] if one == two else [one, two]

    def put_result(self, name: str, result: Result) -> None:
        (like, evaluation, _), block, draws = result, self.block, self._readers.draws
        if self.add_numbers(LIKELIHOODS, {f"{name}_like": evaluation.log_likelihood}):
            raise InputError(f"there is already a likelihood called '{name}'. Set like_name.")
        self.results[name], theory = result, evaluation.theory
        write_scalars(
            block, DATA_VECTOR, {f"{name}_chi2": evaluation.chi2, f"{name}_n": len(theory)}
        )
        write_rows(block, DATA_VECTOR, [f"{name}_theory", f"{name}_data"], [theory, like.data])
        if self._readers.matrices:
            block.put_double_array_nd(DATA_VECTOR, f"{name}_covariance", like.covariance)
            block.put_double_array_nd(
                DATA_VECTOR, f"{name}_inverse_covariance", like.inverse_covariance
            )
            if not (draws and len(draws[-1]) == len(theory)):
                draws[:] = like.sample(np.random.default_rng(), DRAWS_AT_ONCE)
            block.put_double_array_1d(DATA_VECTOR, f"{name}_simulation", theory + draws.pop())


class FinishedState(BlockState):
    """The block after a whole pipeline has run, with the likelihoods of other people's modules."""

    def __init__(self, results: Any, likelihood_names: Sequence[str]) -> None:
        super().__init__(results.block, Readers())
        self._totals, self._names = results, likelihood_names

    def log_likelihood(self) -> float:
        return float(self._totals.like)

    def derived(self, keys: Sequence[Key]) -> list[float]:
        return [
            x if np.isreal(x) and not isinstance(x, str) else np.nan for x in self._totals.extra
        ]

    def theory(self) -> Array:
        return np.hstack([[], *self._theories()])

    def _theories(self) -> Iterator[Array]:
        for name in dict.fromkeys([*self.results, *self._names]):
            theory = (
                self.results[name].theory
                if name in self.results
                else self._published(name, "theory")
            )
            if theory is not None:
                yield theory

    def likelihoods(self, *, matrices: bool) -> dict[str, Outcome]:
        return {name: self._outcome(name, matrices) for name in self._names}

    def _outcome(self, name: str, matrices: bool) -> Outcome:
        height = self.number(LIKELIHOODS, f"{name}_like")
        if name in self.results:
            return self.results[name].outcome(matrices)._replace(log_likelihood=height)
        if (theory := self._published(name, "theory")) is None or not matrices:
            return Outcome(height, theory)
        data, precision = self._published(name, "data"), self._published(name, "inverse_covariance")
        if precision is None and (covariance := self._published(name, "covariance")) is not None:
            precision = np.linalg.inv(np.atleast_2d(covariance))
        expected = ((data, len(theory)), (precision, len(theory) ** 2))
        if any(array is not None and array.size != size for array, size in expected):
            raise InputError(
                f"the theory, data and covariance that {name} publishes differ in size. Check the "
                "module that writes them."
            )
        return Outcome(
            height, theory, None if precision is None else np.atleast_2d(precision), data
        )

    def _published(self, name: str, part: str) -> Array | None:
        key = DATA_VECTOR, f"{name}_{part}"
        return np.atleast_1d(self.block[key]) if key in self.block else None


def _axis(kind: Kind) -> str:
    return "theta" if kind.angular else "n" if kind in MODES else "ell"


def _angle_unit(kind: Kind) -> float:
    """KiDS's modules write theta_min in radians for band powers, and in arcminutes for COSEBIs."""
    return ARCMIN if kind in BANDS else 1.0


@cache
def _keys(pairs: Pairs, higher_first: bool) -> tuple[str, ...]:
    return tuple(f"bin_{j}_{i}" if higher_first else f"bin_{i}_{j}" for i, j in pairs)


@cache
def _swapped(pairs: Pairs) -> tuple[str, ...]:
    return _keys(tuple((i, j) for i, j in pairs if i != j), False)
