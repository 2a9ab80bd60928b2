"""Running our commands as a user would, and timing them."""

import os
import subprocess
import sys
import time
from pathlib import Path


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
