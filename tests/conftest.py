import os

# Tests run side by side, where idle BLAS threads would spin on each other's cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings

from support.pipelines import DATA, ROOT

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def _from_the_checkout(tmp_path_factory):
    """Shipped pipelines name their files from the checkout's root. The user's cache is spared."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        patch.setenv("SHEARLIKE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def surveys():
    if not (DATA / "kids1000").is_dir():
        pytest.skip("needs the survey files in $SHEARLIKE_DATA")
    return DATA
