"""Refusing work that cannot fit in memory, before it is started."""

import os
import resource
from collections.abc import Iterator
from pathlib import Path

from shearlike.errors import InputError

ALWAYS_FITS = 50e6  # bytes; less than this is not worth a check
CONTROL_GROUPS = Path("/sys/fs/cgroup")


def require_memory(numbers: int, task: str) -> None:
    """Refuse a `task` on a covariance, if that many more float64 numbers would not fit."""
    needed = 8 * numbers
    if needed > ALWAYS_FITS and needed > (spare := spare_memory()):
        raise InputError(
            f"{task} needs another {needed / 1e9:.2g} GB of memory, and this process has only "
            f"{max(spare, 0) / 1e9:.2g} GB left. Cut points, or ask for more memory. If mocks "
            "alone give the covariance and number under half of the points, compression = moped "
            "and pca need no matrix of this size."
        )


def spare_memory() -> float:
    """The bytes left under the tightest limit: the machine's, a batch job's, or `ulimit`'s."""
    page, usage = os.sysconf("SC_PAGE_SIZE"), Path("/proc/self/statm")
    pages = usage.read_text().split() if usage.exists() else ["0"] * 6
    mapped, resident, data = (int(pages[column]) * page for column in (0, 1, 5))
    spare = min([page * os.sysconf("SC_PHYS_PAGES"), *_control_group_limits()]) - resident
    for kind, used in ((resource.RLIMIT_AS, mapped), (resource.RLIMIT_DATA, data)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            spare = min(spare, limit - used)
    return spare


def _control_group_limits() -> Iterator[int]:
    """The limits by which Linux confines a container or a batch job, in either version's files."""
    listing = Path("/proc/self/cgroup")
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controller, path = line.split(":", 2)
        if name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller):
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                file = CONTROL_GROUPS / controller / folder / name
                if os.access(file, os.R_OK) and (text := file.read_text().strip()).isdigit():
                    yield int(text)
