"""Running our commands as a user would, and timing them."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import shearlike as sl


def run(program, *arguments):
    """Seconds and peak megabytes of a command from this environment."""
    start = time.perf_counter()
    command = [Path(sys.executable).with_name(program), *map(str, arguments)]
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    errors = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(errors)
    return time.perf_counter() - start, usage.ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )


def chain(name, published, target):
    """Run a shipped pipeline from an empty cache, and print its S8 and its time."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SHEARLIKE_CACHE"], path = folder, Path(folder, "chain.txt")
        seconds, _ = run("cosmosis", f"pipelines/{name}.ini", "-p", f"output.filename={path}")
        samples = sl.read_chain(path)
    print(
        f"{name:<22}S8 = {samples.mean('S_8'):.4f} ± {samples.std('S_8'):.4f} (published: "
        f"{published}), converged: {samples.converged}, {seconds:.0f} s (target: {target})"
    )
