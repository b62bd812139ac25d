"""The training loop: a linear schedule, an average of recent weights, and early stopping."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel
from tqdm.auto import tqdm

from sqr_oc._sqr.backprop import Backprop
from sqr_oc._sqr.batches import Batch
from sqr_oc._sqr.ensemble import Ensemble, Exported
from sqr_oc._sqr.protocol import History
from sqr_oc._sqr.settings import Settings
from sqr_oc._support.schedule import Schedule
from sqr_oc._torch.optimiser import Optimiser
from sqr_oc.exceptions import DivergenceError

_AVERAGING = 0.98
_PATIENCE = 3
_HUGE = 500
_FEWEST_STEPS = 20  # whatever the deadline
# On a few held-out rows the best of many checks beats resumed weights by chance, and intervals then
# cover about 0.7. It must therefore win by a share of the loss: `(_FEW_ROWS / rows) ** 2`.
_FEW_ROWS, _LEAST_LOSS = 8, 0.1


@dataclass
class _Best:
    """One target's best weights so far."""

    weights: torch.Tensor
    loss: float = math.inf
    history: History = field(default_factory=History)

    def offer(self, weights: torch.Tensor, step: int, loss: float | None) -> bool:
        """Keep these weights if their held-out loss is the lowest yet, or if there is none."""
        if loss is not None:
            self.history.validation_losses.append(loss)
            self.history.validation_steps.append(step)
            if not loss < self.loss:
                return False
            self.loss = loss
        self.weights.copy_(weights)
        self.history.best_step = step
        return True


def run(
    model: Ensemble,
    batches: Iterator[Batch],
    validation: Batch | None,
    settings: Settings,
    resumed: bool,
    shared: bool = False,
    schedule: Schedule | None = None,
) -> tuple[list[Exported], list[History]]:
    """Train `model`, and export each target at the averaged weights that validated it best.

    If `shared`, each process of the default group runs this, on batches of its own rows.
    A deadline shortens the run, so that the learning rate still reaches zero at its end.
    """
    optimiser = Optimiser(*model.parameter_groups(), settings.weight_decay)
    weights = optimiser.weights
    differentiate = _differentiator(model, optimiser, shared)
    average, waited = weights.clone(), 0
    losses: list[float] = []
    best = [_Best(weights.clone()) for _ in range(model.n_targets)]
    untrained = None if validation is None else model.validate(*validation)
    if resumed and untrained and validation:
        chance = (_FEW_ROWS / max(int(validation.weights.count_nonzero()), 1)) ** 2
        for one, loss in zip(best, untrained, strict=True):
            one.offer(weights, 0, loss)
            one.loss -= chance * max(abs(loss), _LEAST_LOSS)

    steps = settings.steps
    with tqdm(desc="network", total=steps, disable=not settings.verbose, unit="step") as bar:
        while (done := len(losses)) < steps and (
            waited < _PATIENCE or done < settings.least_steps or settings.patient
        ):
            # Noisy tables peak early, so the checks start close together.
            stop = min(steps, done + max(10, min(done // 5, max(steps // 30, 21))))
            sums, totals, started = [], [], time.monotonic()
            for step in range(done, stop):
                batch = next(batches)
                sums.append(differentiate(batch))
                totals.append(batch.weights.sum())
                optimiser.move(settings.learning_rate * (1 - step / steps))
                average.lerp_(weights, max(1 - _AVERAGING, 1 / (1 + step / 4)))
            losses += (torch.stack(sums) / torch.stack(totals).clamp(min=1e-9)).tolist()
            if not (math.isfinite(losses[-1]) and weights.isfinite().all()):
                raise _diverged(settings, "the loss is no longer finite")

            if weights.abs().max() > _HUGE:
                raise _diverged(settings, "the weights have grown huge")

            found: list[float | None] = [None] * len(best)
            if validation is not None:
                current = weights.clone()
                weights.copy_(average)
                found = [*model.validate(*validation)]
                weights.copy_(current)
            if shared:  # unlike processors round differently, and all must stop at one step
                torch.distributed.broadcast_object_list(found, src=0)
            gains = [one.offer(average, stop, loss) for one, loss in zip(best, found, strict=True)]
            waited = 0 if any(gains) else waited + 1
            bar.set_postfix(loss=losses[-1], refresh=False)
            bar.update(stop - done)
            if schedule:
                affordable = schedule.left * (stop - done) / (time.monotonic() - started + 1e-9)
                steps = int(min(settings.steps, max(stop + affordable, _FEWEST_STEPS)))

    if best[0].loss > 10 + 3 * abs(untrained[0]) if untrained else min(losses) > 100:
        raise _diverged(settings, "the loss is far above that of an untrained network")
    epoch, exported = settings.steps_an_epoch, []
    by_epoch = [float(np.mean(losses[i : i + epoch])) for i in range(0, len(losses), epoch)]
    for target, one in enumerate(best):
        weights.copy_(one.weights)
        exported.append(model.export(target))
        one.history.epoch_losses, one.history.ran_out = by_epoch, len(losses) >= settings.steps
    return exported, [one.history for one in best]


def _differentiator(
    model: Ensemble, optimiser: Optimiser, shared: bool
) -> Callable[[Batch], torch.Tensor]:
    """A function that gives a batch's weighted loss, and leaves its gradient with the optimiser."""
    if not shared and (by_hand := Backprop.of(model, optimiser.gradients)):
        return by_hand
    losses_of = DistributedDataParallel(model) if shared else model

    def by_autograd(batch: Batch) -> torch.Tensor:
        total = (losses_of(batch.features, batch.targets) * batch.weights).sum()
        optimiser.differentiate(total)
        return total.detach()

    return by_autograd


def _diverged(settings: Settings, symptom: str) -> DivergenceError:
    return DivergenceError(
        f"Training diverged: {symptom}. Lower learning_rate, which is {settings.learning_rate:g}."
    )
