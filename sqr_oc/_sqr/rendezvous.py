"""How Dask workers form a torch process group, with no port beyond the cluster's own interface."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

# Imported during a group's life, this module would keep the group, and its port, for ever.
import torch.distributed.nn.functional
from torch import distributed

_TIMEOUT = timedelta(minutes=5)
_INTERFACE = "GLOO_SOCKET_IFNAME"


class _SchedulerStore(distributed.Store):
    """Keeps the workers' addresses with Dask's scheduler. torch's own store listens everywhere."""

    def __init__(self, client: Any, name: str) -> None:
        super().__init__()
        self._client, self._name = client, name

    def set(self, key: str, value: Any) -> None:
        self._client.set_metadata([self._name, key], bytes(value))

    def get(self, key: str) -> bytes:
        end = time.monotonic() + _TIMEOUT.total_seconds()
        while not (value := self._client.get_metadata([self._name, key], b"")):
            if time.monotonic() > end:
                raise torch.distributed.DistError("A worker did not join the group.")
            time.sleep(0.02)
        return value

    def wait(self, keys: list[str], timeout: timedelta = _TIMEOUT) -> None:
        for key in keys:
            self.get(key)


@contextmanager
def process_group(name: str, rank: int, n_workers: int) -> Iterator[None]:
    """The default group, within a Dask task. Gloo listens where this worker does, until the end."""
    from distributed import get_client, get_worker

    store, chosen = _SchedulerStore(get_client(), name), os.environ.get(_INTERFACE)
    os.environ[_INTERFACE] = chosen or _interface_of(get_worker().ip)
    try:
        options: dict[str, Any] = {"world_size": n_workers, "rank": rank, "timeout": _TIMEOUT}
        distributed.init_process_group("gloo", store=store, **options)
    finally:
        if not chosen:
            del os.environ[_INTERFACE]
    try:
        yield
    finally:
        distributed.destroy_process_group()


def _interface_of(host: str) -> str:
    import psutil

    addresses = {found[4][0] for found in socket.getaddrinfo(host, None)}
    for interface, own in psutil.net_if_addrs().items():
        if addresses & {one.address for one in own}:
            return interface
    raise RuntimeError(
        f"No network interface has the Dask worker's address, {host}. Set {_INTERFACE} on each "
        "worker to the interface by which the workers reach one another."
    )
