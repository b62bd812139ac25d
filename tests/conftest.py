import os

import pytest
import torch

os.environ["MPLBACKEND"] = "Agg"
# The test networks are too small to gain from threads, and parallel workers would fight over them.
torch.set_num_threads(1)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return request.param
