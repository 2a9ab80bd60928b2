"""A shipped pipeline as three files that run from anywhere."""

from collections.abc import Iterator
from pathlib import Path

from shearlike.errors import InputError, suggestion
from shearlike.formats.ini import ini_value, ini_word
from shearlike.formats.shipped import shipped_root

# By section and then option, the comments above it and its value. "" holds a section's comments.
Sections = dict[str, dict[str, tuple[list[str], str]]]

FIRST = ("runtime", "output", "pipeline")


def shipped_copy(name: str, folder: Path) -> dict[str, str]:
    """The text of each file, for `folder`."""
    root = shipped_root()
    known = sorted(path.stem for path in (root / "pipelines").glob("*.ini"))
    if (name := name.lower().removesuffix(".ini")) not in known:
        raise InputError(f"there is no pipeline '{name}'. {suggestion(name, known)}")
    heading, sections = _flattened(Path("pipelines") / f"{name}.ini")
    pipeline, files = sections["pipeline"], {}
    for kind in ("values", "priors"):
        files[f"{kind}.ini"] = "; Every prior is flat, within the limits in values.ini.\n"
        if kind in pipeline:
            files[f"{kind}.ini"] = _text(*_flattened(Path(pipeline[kind][1])))
    for options in sections.values():
        for key, (comments, value) in options.items():
            if "/" in value and (root / value).is_file():
                write = ini_word if key == "import_samplers" else ini_value
                options[key] = comments, write(root / value)
    pipeline["values"] = [], ini_value(folder / "values.ini")
    pipeline["priors"] = [], ini_word(folder / "priors.ini")
    sections["output"]["filename"] = [], ini_value(folder / "chain.txt")
    order = dict.fromkeys([*FIRST, *pipeline["modules"][1].split(), *sections])
    return {"pipeline.ini": _text(heading, {key: sections[key] for key in order}), **files}


def _lines(path: Path, *, outermost: bool = True) -> Iterator[str]:
    lines = (shipped_root() / path).read_text(encoding="utf-8").splitlines()
    while not outermost and lines[0].startswith(";"):
        del lines[0]  # it describes that file, not this one
    for line in lines:
        if line.startswith("%include"):
            yield from _lines(Path(line.split()[1]), outermost=False)
        elif line:
            yield line


def _flattened(path: Path) -> tuple[list[str], Sections]:
    """Its opening comments, and each option's last value. ConfigParser would drop the comments."""
    heading: list[str] = []
    comments: list[str] = []
    sections: Sections = {}
    options: dict[str, tuple[list[str], str]] = {}
    key = ""
    for line in _lines(path):
        if line.startswith(";"):
            (comments if sections else heading).append(line)
            continue
        if line[0].isspace():  # a value goes on over indented lines
            options[key] = options[key][0], f"{options[key][1]} {line.strip()}".rstrip()
        elif line.startswith("["):
            options = sections.setdefault(line.strip("[]"), {"": ([], "")})
            options[""][0].extend(comments)
        else:
            key, _, value = (part.strip() for part in line.partition("="))
            options[key] = comments, value
        comments = []
    return heading, sections


def _text(heading: list[str], sections: Sections) -> str:
    lines = list(heading)
    for name, options in sections.items():
        lines.append("")
        for key, (comments, value) in options.items():
            lines += [*comments, f"{key} = {value}".rstrip() if key else f"[{name}]"]
    return "\n".join(lines).lstrip() + "\n"
