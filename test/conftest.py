import os

import pytest

# Tests run side by side, and PyTorch's idle threads would spin on the processors
# that the others need. OpenMP reads this as it loads.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


@pytest.fixture(autouse=True, scope="session")
def private_kernel_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FPQ_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield
