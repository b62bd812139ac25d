import gc
import os

import pytest
import torch
from threadpoolctl import threadpool_limits

os.environ["MPLBACKEND"] = "Agg"
# The test networks are too small to gain from threads, and parallel workers would fight over them.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
threadpool_limits(1)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return request.param


@pytest.fixture(scope="module")
def few_relus():
    """For tests that say nothing of familiarity, whose full certificates would slow each fit."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sqr_oc._certificates.random_features.MAX_RELUS", 32)
        yield


def pytest_collection_finish():
    """Spare the garbage collector from walking through the libraries again and again."""
    gc.collect()
    gc.freeze()
