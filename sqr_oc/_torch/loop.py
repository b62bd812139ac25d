"""The training loop: a linear schedule, an average of recent weights, and early stopping."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from tqdm.auto import tqdm

from sqr_oc._models.protocol import History
from sqr_oc._torch.ensemble import Ensemble
from sqr_oc._torch.feed import Batch
from sqr_oc._torch.optimiser import Optimiser
from sqr_oc._torch.settings import Settings
from sqr_oc.exceptions import DivergenceError

_AVERAGING = 0.98
_PATIENCE = 3
_HUGE = 500
# A pure interaction can look like noise for this long before the network finds it.
_LEAST_STEPS = 200


def run(
    model: Ensemble,
    batches: Iterator[Batch],
    validation: Batch | None,
    settings: Settings,
    resumed: bool,
) -> History:
    """Train `model`, and leave it with the averaged weights that validated best."""
    optimiser = Optimiser(*model.parameter_groups(), settings.weight_decay)
    weights = optimiser.weights
    average, best = weights.clone(), weights.clone()
    history, best_loss, waited = History(), math.inf, 0
    losses: list[float] = []
    start_loss = None if validation is None else _validate(model, validation)
    if resumed and start_loss is not None:
        history.validation_losses.append(best_loss := start_loss)
        history.validation_steps.append(0)

    with tqdm(total=settings.steps, disable=not settings.verbose, unit="step") as bar:
        while (done := len(losses)) < settings.steps and (
            waited < _PATIENCE or done < _LEAST_STEPS
        ):
            # Noisy tables peak early, so the checks start close together.
            stop = min(settings.steps, done + max(10, min(done // 5, settings.steps // 30)))
            sums, totals = [], []
            for step in range(done, stop):
                features, targets, row_weights = next(batches)
                loss = (model(features, targets) * row_weights).sum()
                optimiser.step(loss, settings.learning_rate * (1 - step / settings.steps))
                average.lerp_(weights, max(1 - _AVERAGING, 1 / (1 + step / 4)))
                sums.append(loss.detach())
                totals.append(row_weights.sum())
            losses += (torch.stack(sums) / torch.stack(totals).clamp(min=1e-9)).tolist()
            if not (math.isfinite(losses[-1]) and weights.isfinite().all()):
                raise _diverged(settings, "the loss is no longer finite")

            if weights.abs().max() > _HUGE:
                raise _diverged(settings, "the weights have grown huge")

            waited += 1
            if validation is not None:
                current = weights.clone()
                weights.copy_(average)
                history.validation_losses.append(_validate(model, validation))
                history.validation_steps.append(stop)
                weights.copy_(current)
            if validation is None or history.validation_losses[-1] < best_loss:
                best_loss = min(history.validation_losses, default=math.inf)
                history.best_step, waited = stop, 0
                best.copy_(average)
            bar.set_postfix(loss=losses[-1], refresh=False)
            bar.update(stop - done)

    if min(losses) > 100 if start_loss is None else best_loss > 10 + 3 * abs(start_loss):
        raise _diverged(settings, "the loss is far above that of an untrained network")
    weights.copy_(best)
    epoch = settings.steps_an_epoch
    history.epoch_losses = [
        float(np.mean(losses[i : i + epoch])) for i in range(0, len(losses), epoch)
    ]
    return history


def _validate(model: Ensemble, batch: Batch) -> float:
    """The mean loss on `batch`, from which the model also sets its noise."""
    model.eval()
    with torch.no_grad():
        losses = model(*batch).cpu().double()
    model.train()
    weights = batch.weights.cpu()
    return ((losses * weights).mean() / weights.mean()).item()


def _diverged(settings: Settings, symptom: str) -> DivergenceError:
    return DivergenceError(
        f"Training diverged: {symptom}. Lower learning_rate, which is {settings.learning_rate:g}."
    )
