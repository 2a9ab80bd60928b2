"""`make demo`: run pipelines/lin2019.ini behind a progress bar, and summarise the chain."""

import configparser
import re
import subprocess
import sys
from pathlib import Path

from rich.progress import Progress

from shearlike.reports.summary import summarise

PIPELINE, EMCEE_SETTINGS = "pipelines/lin2019.ini", "ini/samplers/emcee.ini"
CHAIN = Path("output/demo.txt")


def run_chain(chain: Path) -> None:
    """Run the `cosmosis` command, showing only what the modules say and how far emcee is."""
    settings = configparser.ConfigParser()
    settings.read(EMCEE_SETTINGS)
    cosmosis = str(Path(sys.executable).with_name("cosmosis"))
    command = [cosmosis, PIPELINE, "-p", "runtime.sampler=emcee", f"output.filename={chain}"]
    print(f"cosmosis {PIPELINE}", flush=True)
    output = []
    with (
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as run,
        Progress() as progress,
    ):
        task = progress.add_task("emcee", total=settings.getint("emcee", "samples"))
        for line in run.stdout or ():
            output.append(line)
            if done := re.match(r"Done (\d+) iterations", line):
                progress.update(task, completed=int(done[1]))
            elif line.startswith("["):
                progress.console.print(line.rstrip(), markup=False, highlight=False, soft_wrap=True)
    if run.returncode:
        raise SystemExit("".join(output))


if __name__ == "__main__":
    run_chain(CHAIN)
    sys.exit(0 if summarise([CHAIN], CHAIN.with_suffix(".png"))[1] else 1)
