"""`make figures`: run the tutorials exactly as they are shown, and keep the pictures they draw.

Name pages to run only those. Their output is printed, to be compared with what the pages show.
"""

import contextlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

from support import manual

DOCS = Path(__file__).resolve().parent


def redraw(page):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        manual.imitate_checkout(Path(folder))
        names = {}
        for language, code, _ in manual.blocks(page):
            if language == "python":
                print(manual.run_python(code, names), end="")
            else:
                print(*map(manual.run_command, manual.commands(code)), sep="", end="")
        for name in manual.figures(page):
            shutil.copy(name, DOCS / "figures")


if __name__ == "__main__":
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for page in [Path(name).resolve() for name in sys.argv[1:]] or DOCS.glob("tutorial_*.md"):
        redraw(page)
