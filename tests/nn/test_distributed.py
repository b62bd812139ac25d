import subprocess
import sys

import pytest
import torch

from tests.helpers import ROOT

WORKER = """
import os, sys, numpy as np, torch
from types import SimpleNamespace
from torch import distributed
from sqr_oc import SQRRegressor, nn
from sqr_oc._sqr import objectives as kinds
from sqr_oc._torch import optimiser as ours
from sqr_oc._sqr import settings

rank, folder = int(sys.argv[1]), sys.argv[2]
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.set_num_threads(1)
distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
torch.manual_seed(rank)
parts = [nn.MonotoneQuantileHead(2), nn.LevelInputHead(2), nn.OrthonormalCertificates(2, 1)]
*heads, certificates = map(torch.nn.parallel.DistributedDataParallel, parts)
optimiser = torch.optim.Adam([p for part in parts for p in part.parameters()])
for step in range(80):
    optimiser.param_groups[0]["lr"] = 0.1 * (1 - step / 80)
    x = torch.randn(128, 2) * torch.tensor([1, 0.01])
    y = 2 * rank + torch.randn(128)
    loss = sum(nn.SimultaneousQuantileLoss()(head, x, y) for head in heads)
    loss = loss + certificates(x).square().mean() + certificates.module.penalty()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
medians = [head(torch.zeros(1, 2), 0.5)[0] for head in parts[:2]]

parameters = SimpleNamespace(dropout=0, **SQRRegressor((8, 8)).get_params())
chosen = settings.resolve(parameters, 1, 128, 2, 128)
ensemble = kinds.QuantileEnsemble(np.arange(2), chosen, torch.Generator().manual_seed(rank))
stepper = ours.Optimiser(*ensemble.parameter_groups(), 0)
shared = torch.nn.parallel.DistributedDataParallel(ensemble)
for step in range(150):
    loss = shared(torch.randn(128, 2), 2 * rank + torch.randn(128, 1, 1)).sum()
    stepper.step(loss, 0.1 * (1 - step / 150))
medians.append(torch.tensor(ensemble.export().values(np.zeros((1, 2)))[:, 6]).float())
torch.save(torch.cat([*medians, parts[2].weight[0].abs()]).detach(), f"{folder}/{rank}")
distributed.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_learn_one_model_from_different_rows(tmp_path):
    workers = [
        subprocess.Popen([sys.executable, "-c", WORKER, rank, tmp_path], cwd=ROOT) for rank in "01"
    ]
    try:
        assert [worker.wait(200) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    first, second = (torch.load(tmp_path / rank) for rank in "01")
    torch.testing.assert_close(first, second)
    torch.testing.assert_close(first, torch.tensor([1.0, 1, 1, 0, 1]), atol=0.25, rtol=0)
