"""What a blinded file records of the file that it was copied from. That includes no values."""

import json
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shearlike.numerics.arrays import Mask
from shearlike.vectors.layout import Kind, Layout
from shearlike.vectors.measurement import Measurement

ARRAYS = ("statistic", "bin1", "bin2", "x", "lower", "upper")


class Origin(NamedTuple):
    """What a pipeline that was written for the original needs in order to run on the copy.

    If points were dropped, `layout` labels all of the original's and `kept` marks the copy's. Cuts
    may then name the others, and an unlabelled covariance may have rows for them. `bin_average` is
    the survey's choice, which is known only by the checksum of its published file.
    """

    layout: Layout | None = None
    kept: Mask | None = None
    bin_average: bool | None = None

    def as_text(self) -> str:
        """One line of JSON, which is empty if there is nothing to record."""
        record: dict[str, object] = {}
        if self.bin_average is not None:
            record["bin_average"] = self.bin_average
        if self.layout is not None and self.kept is not None:
            record |= {name: getattr(self.layout, name).tolist() for name in ARRAYS}
            record["kinds"] = dict(self.layout.kinds)
            record["file_names"] = dict(self.layout.file_names)
            record["kept"] = self.kept.astype(int).tolist()
        return json.dumps(record, separators=(",", ":")) if record else ""

    @classmethod
    def from_text(cls, text: str) -> "Origin":
        record = dict(json.loads(text or "{}"))
        if "kept" not in record:
            return cls(bin_average=record.get("bin_average"))
        statistic, bin1, bin2, x, lower, upper = (np.array(record[name]) for name in ARRAYS)
        kinds = {name: Kind(*kind) for name, kind in record["kinds"].items()}
        layout = Layout(statistic, bin1, bin2, x, lower, upper, kinds)
        layout = replace(layout, file_names=record["file_names"])
        return cls(layout, np.array(record["kept"], dtype=bool), record.get("bin_average"))

    def applied_to(self, data: Measurement) -> Measurement:
        """The copy's points as a selection of the original's, unless they have changed since."""
        if self.layout is None or self.kept is None:
            return data
        # A statistic's name can depend on which others are in its file, so the old names return.
        old, new = self.layout[self.kept], data.layout
        if not replace(new, statistic=old.statistic).same_as(old):
            return data
        names = dict(zip(new.statistic.tolist(), old.statistic.tolist(), strict=True))
        layout = replace(
            new,
            statistic=old.statistic,
            kinds={names[name]: kind for name, kind in new.kinds.items()},
            file_names=old.file_names,
            angular_ranges={names[name]: ends for name, ends in new.angular_ranges.items()},
        )
        return replace(data, layout=layout, file_rows=self.kept, file_layout=self.layout)
