"""Read the activations of a user's torch module, and leave the module as it was."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.jit import ScriptModule
from torch.utils.data import DataLoader, IterableDataset, SequentialSampler

from sqr_oc._certificates.block import Block
from sqr_oc._certificates.entropy import entropy_of
from sqr_oc._certificates.features import Featurizer, unit_rows
from sqr_oc._persistence import saved_as

_FIRST_ROWS = 64


@saved_as("module_featurizer", keeps="nothing")
@dataclass
class ModuleFeaturizer(Featurizer):
    """The outputs of named layers, each averaged over space or tokens, side by side."""

    module: nn.Module
    layers: list[str]
    normalize: bool
    batch_size: int
    checksum: float

    @classmethod
    def of(
        cls, module: nn.Module, layer: Any, normalize: bool, batch_size: int
    ) -> "ModuleFeaturizer":
        """Check the layer names. None stands for the module's own output."""
        layers = [""] if layer is None else [layer] if isinstance(layer, str) else list(layer)
        known = dict(module.named_modules(remove_duplicate=False))
        if not layers or not set(layers) <= set(known):
            raise ValueError(f"layer={layer!r} is not in the module. Choose from {[*known][1:]}.")
        if any(name and isinstance(known[name], ScriptModule) for name in layers):
            raise ValueError(
                f"layer={layer!r} is compiled with TorchScript, which hides its activations. Use "
                "layer=None for the module's output, or pass the module before it was compiled."
            )
        return cls(module, layers, normalize, batch_size, _checksum(module))

    def blocks(self, table: Any, *, labelled: bool = False) -> Iterator[Block]:
        """With `labelled`, the labels are those that a DataLoader yields beside its inputs."""
        if not np.isclose(_checksum(self.module), self.checksum, rtol=1e-9, atol=0):
            raise ValueError("The module's weights changed after the detector's fit. Fit it again.")
        empty = True
        for inputs, labels in self._inputs(table):
            block = self._block(inputs)
            if labelled and labels is None:
                raise ValueError("per_class=True needs y, or a DataLoader that yields labels.")
            yield (
                block._replace(
                    labels=np.asarray(labels.cpu() if isinstance(labels, Tensor) else labels)
                )
                if labelled
                else block
            )
            empty = False
        if empty:
            raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")

    @staticmethod
    def check_order(table: Any) -> None:
        """Refuse a DataLoader whose rows would not line up with the results, or with y."""
        if isinstance(table, DataLoader):
            sampler = getattr(table.batch_sampler, "sampler", table.sampler)
            ordered = isinstance(sampler, SequentialSampler | list | range)
            if table.drop_last or not (ordered or isinstance(table.dataset, IterableDataset)):
                raise ValueError(
                    "This DataLoader shuffles or drops rows, so they cannot be matched to anything "
                    "else. Make it with shuffle=False and drop_last=False."
                )

    def _inputs(self, table: Any) -> Iterator[tuple[Tensor, Any]]:
        if isinstance(table, DataLoader):
            # Iterating a DataLoader draws from the global generator.
            with torch.random.fork_rng(devices=[]):
                for item in table:
                    inputs, labels, *_ = (
                        [*item, None] if isinstance(item, list | tuple) else (item, None)
                    )
                    if not isinstance(inputs, Tensor):
                        raise TypeError(
                            "The DataLoader must yield a tensor or (tensor, labels); "
                            f"got {type(inputs).__name__}."
                        )
                    yield inputs, labels
        else:
            rows = table if isinstance(table, Tensor) else np.asarray(table)
            for start in range(0, len(rows), self.batch_size):
                part = rows[start : start + self.batch_size]
                yield part if isinstance(part, Tensor) else torch.from_numpy(part.copy()), None

    def _block(self, inputs: Tensor) -> Block:
        return Block.of(self._run(inputs)[0], inputs.detach().cpu().double().numpy())

    def _run(self, inputs: Tensor) -> tuple[np.ndarray, Any]:
        """The features, and the module's output."""
        found: dict[str, list[np.ndarray]] = {name: [] for name in self.layers}
        tensors = chain(self.module.parameters(), self.module.buffers(), [inputs])
        like = next((tensor for tensor in tensors if tensor.is_floating_point()), inputs)
        # The copy keeps an in-place first layer from writing into the caller's data.
        inputs = inputs.to(
            like.device, like.dtype if inputs.is_floating_point() else None, copy=True
        )
        with ExitStack() as undo, torch.no_grad(), torch.autocast(like.device.type, enabled=False):
            # The undoing runs backwards, so each part's own mode is set after its parent's.
            for part in reversed(list(self.module.modules())):
                if hasattr(part, "training"):  # a frozen TorchScript module has no mode
                    undo.callback(part.train, part.training)
            self.module.eval()
            for name in filter(None, found):
                hook = self.module.get_submodule(name).register_forward_hook(
                    lambda _, __, output, name=name: found[name].append(self._pool(output))
                )
                undo.callback(hook.remove)
            output = self.module(inputs)
            if "" in found:
                found[""].append(self._pool(output))
        for name, outputs in found.items():
            if not outputs or any(len(output) != len(inputs) for output in outputs):
                raise ValueError(
                    f"The layer {name!r} gave no output with one row an input. Choose another."
                )
        return np.hstack([one for outputs in found.values() for one in outputs]), output

    def _pool(self, output: Any) -> np.ndarray:
        output = _first_tensor(output)
        if output.ndim == 3 and not any(map(_is_conv1d, self.module.modules())):
            output = output.mT  # tokens come before width, except in a 1-D convolution
        output = (
            output.flatten(2).mean(dim=2) if output.ndim > 2 else output.reshape(len(output), -1)
        )
        features = output.cpu().double().numpy().copy()
        return unit_rows(features) if self.normalize else features


@saved_as("classifier_featurizer", keeps="nothing")
@dataclass
class ClassifierFeaturizer(ModuleFeaturizer):
    """The same, with the entropy of the classes that the module gives."""

    gives_probabilities: bool  # or else logits, of which log probabilities are a case

    @classmethod
    def around(cls, plain: ModuleFeaturizer, table: Any) -> "ClassifierFeaturizer":
        """The module's answers for the first rows show which of the two it gives."""
        first = islice(plain._inputs(table), -(-_FIRST_ROWS // plain.batch_size))
        outputs = np.vstack([_classes(plain._run(inputs)[1]) for inputs, _ in first])
        return cls(**vars(plain), gives_probabilities=bool(((outputs >= 0) & (outputs <= 1)).all()))

    def _block(self, inputs: Tensor) -> Block:
        features, output = self._run(inputs)
        block = Block.of(features, inputs.detach().cpu().double().numpy())
        return block._replace(entropy=entropy_of(_classes(output), self.gives_probabilities))


def _classes(output: Any) -> np.ndarray:
    found = _first_tensor(output)
    if found.shape[2:].numel() > 1 or not (found.is_floating_point() and found.isfinite().all()):
        raise ValueError(
            "entropy=True needs a module whose output is finite logits or probabilities, of shape "
            f"(rows, classes); it gave {found.dtype} of shape {tuple(found.shape)}."
        )
    return found.reshape(len(found), -1).cpu().double().numpy()


def _first_tensor(output: Any) -> Tensor:
    while not isinstance(output, Tensor):
        output = next(iter(output.values() if isinstance(output, Mapping) else output))
    return output


def _is_conv1d(part: nn.Module) -> bool:
    return isinstance(part, nn.Conv1d) or getattr(part, "original_name", "") == "Conv1d"


def _checksum(module: nn.Module) -> float:
    """The sum of the absolute weights and running statistics, the same on any device."""
    tensors = [t for t in chain(module.parameters(), module.buffers()) if t.is_floating_point()]
    arrays = (np.nan_to_num(t.detach().cpu().float().numpy(), posinf=0, neginf=0) for t in tensors)
    return float(sum(np.abs(array).sum(dtype=float) for array in arrays))
