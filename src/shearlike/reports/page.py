"""Self-contained HTML pages, and the same numbers as JSON."""

import base64
import io
import json
import math
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from shearlike.jobs.parts import atomic

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)


def panels(
    rows: int, columns: int, *, width: float = 10, height: float = 3.2
) -> tuple[Figure, Any]:
    """A figure and its axes[row, column]. `height` is that of a row, in inches."""
    figure = Figure((width, rows * height), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False)
    for own in axes.flat:
        own.set_prop_cycle(color=COLOURS)
    return figure, axes


def png(figure: Figure) -> bytes:
    """The figure as a picture."""
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=100)
    return stream.getvalue()


def save(path: Path, content: bytes) -> None:
    """Write a file whole, making its folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as stream:
        stream.write(content)


def save_figure(path: Path, figure: Figure) -> None:
    """In the format that the name ends in."""
    stream = io.BytesIO()
    figure.savefig(stream, format=path.suffix[1:].lower(), dpi=110, bbox_inches="tight")
    save(path, stream.getvalue())


def save_page(path: Path, template: str, pictures: dict[str, bytes], **values: Any) -> None:
    """Fill a template, escaping every value, with the pictures inside the page."""
    sources = {
        name: f"data:image/png;base64,{base64.b64encode(own).decode()}"
        for name, own in pictures.items()
    }
    save(path, _templates.get_template(template).render(pictures=sources, **values).encode())


def save_json(path: Path, value: Any) -> None:
    """Write named tuples as objects, arrays as lists, and anything not finite as null."""
    save(path, json.dumps(_plain(value), ensure_ascii=False, allow_nan=False).encode())


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(own) for own in value]
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else None
    return value
