"""The text table into which data are copied when their own format cannot be rewritten."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.files import check_bytes, reading
from shearlike.formats.labelled import KINDS, labelled, statistic_codes
from shearlike.formats.origin import Origin
from shearlike.formats.tables import parse_table
from shearlike.formats.units import radians_per
from shearlike.vectors.layout import UNLABELLED, Layout, usual_name
from shearlike.vectors.measurement import Measurement
from shearlike.vectors.spectra import AngularRange

TITLES = {True: "# Blinded by shearlike", False: "# Unblinded by shearlike"}


def is_copied_table(path: str | Path) -> bool:
    """Whether `write_copied_table` wrote this file."""
    with (
        reading(path, "a table") as file,
        file.open(encoding="utf-8-sig", errors="replace") as text,
    ):
        return text.readline(100).strip() in TITLES.values()


def write_copied_table(file: Path, data: Measurement, origin: Origin, unit: str) -> None:
    """A row for each point, in the data's order and with every digit. Angles are in `unit`."""
    layout, columns = data.layout, {}
    if UNLABELLED not in layout.kinds.values():
        kinds = [layout.kinds[name] for name in layout.statistic]
        if len(set(kinds) & set(KINDS)) < len(layout.kinds):
            raise InputError(
                f"a table cannot hold {', '.join(layout.kinds)} together. Save the data with "
                "write_twopoint or write_sacc, and use that file."
            )
        angular = np.array([kind.angular for kind in kinds])
        scales = {"angle": layout.x}
        if np.isfinite(layout.lower + layout.upper).all():
            scales |= {"angle_min": layout.lower, "angle_max": layout.upper}
        factor, ending = np.where(angular, radians_per(unit), 1), f"_{unit}" * bool(angular.any())
        columns["statistic"] = np.array([usual_name(kind) for kind in kinds])
        columns |= {"bin1": layout.bin1, "bin2": layout.bin2}
        columns |= {name + ending: x / factor for name, x in scales.items()}
        columns |= {} if data.weights is None else {"weight": data.weights}
    columns["value"] = data.values
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    record = json.loads(origin.as_text() or "{}")
    record |= {"spin_factor": layout.spin_factor, "angular_ranges": dict(layout.angular_ranges)}
    lines = [TITLES[data.blinded], f"# {json.dumps(record)}", f"# {' '.join(columns)}"]
    lines += [" ".join(map(str, row)) for row in rows]
    file.write_text("\n".join(lines) + "\n", encoding="utf-8")


def read_copied_table(path: str | Path, *, unit: str | None = None) -> tuple[Measurement, Origin]:
    """What `write_copied_table` wrote."""
    with reading(path, "a table of blinded data") as file:
        check_bytes(file.stat().st_size)
        with file.open(encoding="utf-8-sig") as text:
            blinded = text.readline().strip() == TITLES[True]
            note = text.readline().strip("# \n")
            origin, record = Origin.from_text(note), json.loads(note)
            table = parse_table(enumerate(text, start=3), words=statistic_codes)
        if table.values.shape[1] == 1:
            data = Measurement(Layout.unlabelled(len(table.values)), table.values[:, 0])
        else:
            data = replace(labelled(table, unit=unit), weights=table.columns().get("weight"))
        ranges = {name: AngularRange(*ends) for name, ends in record["angular_ranges"].items()}
        layout = replace(data.layout, spin_factor=record["spin_factor"], angular_ranges=ranges)
        return origin.applied_to(replace(data, layout=layout, blinded=blinded)), origin
