"""The progress bar of a long run."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(total: int, done: int, *, unit: str, shown: bool = True, title: str = "") -> Any:
    """A terminal gets a moving bar; a log file gets a line a minute."""
    pause = 0.2 if sys.stderr.isatty() else 60
    return tqdm(
        desc=title,
        total=total,
        initial=done,
        unit=unit,
        mininterval=pause,
        maxinterval=pause * 2,
        smoothing=0.02,
        disable=not shown,
    )
