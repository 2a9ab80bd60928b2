"""Make the emulator of CAMB that ships in the package. It takes 25 minutes of one core.

    python data/make_emulator.py [FOLDER]

The runs of CAMB are kept in FOLDER, by default in the cache, so that a new fit takes seconds.
"""

import sys
from pathlib import Path

import camb
from threadpoolctl import threadpool_limits
from tqdm import trange

from shearlike.emulator.shipped import fitting, runs, transfer
from shearlike.emulator.store import cache_folder

if __name__ == "__main__":
    solver = f"CAMB {camb.__version__}"
    folder = Path(sys.argv[1]) if sys.argv[1:] else cache_folder() / "shipped" / camb.__version__
    folder.mkdir(parents=True, exist_ok=True)
    numbers = trange(runs.ALL_RUNS, desc=solver)
    results = [runs.run(number, folder) for number in numbers]
    with threadpool_limits(1):
        (usual := fitting.fit(results[: runs.RUNS], solver)).save(transfer.FILE)
        fitting.fit_early_dark(results, usual).save(transfer.EARLY_DARK_FILE)
    for path in (transfer.FILE, transfer.EARLY_DARK_FILE):
        print(f"{path}: {path.stat().st_size / 1e6:.1f} MB")
