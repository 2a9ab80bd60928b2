"""Running the code that the manual shows, for its tests and for the tutorials' figures."""

import contextlib
import io
import re
import subprocess

from shearlike import quiet
from support.pipelines import ROOT

BLOCK = re.compile(r"```(sh|python)\n(.*?)```(?:\s*```text\n(.*?)```)?", re.S)
FROM_THE_CHECKOUT = ("data", "examples", "ini", "modules", "pipelines", "src")


def blocks(page):
    """The language and code of each block that can be run, and the output that the page shows."""
    return BLOCK.findall(page.read_text())


def figures(page):
    """The names of the pictures that a page shows."""
    return re.findall(r"figures/([\w.]+)", page.read_text())


def imitate_checkout(folder):
    """Make a folder look like the checkout's root, while leaving it free to be written in."""
    for name in (*FROM_THE_CHECKOUT, "Makefile", "pyproject.toml", "README.md", "LICENSE"):
        (folder / name).symlink_to(ROOT / name)


def run_python(code, names):
    """What the code prints, without the messages of set-up. A page's blocks share their `names`."""
    with contextlib.redirect_stdout(io.StringIO()) as printed, quiet():
        exec(code, names)
    return printed.getvalue()


def commands(code):
    return code.replace("\\\n", "").splitlines()


def run_command(line):
    """What one line of a shell prints. It must succeed."""
    done = subprocess.run(line, shell=True, capture_output=True, text=True, executable="bash")
    assert done.returncode == 0, f"{line}\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"
    return done.stdout
