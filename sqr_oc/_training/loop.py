"""The training loop: a linear schedule, an average of recent weights, and early stopping."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from tqdm.auto import tqdm

from sqr_oc._training.data import Batch
from sqr_oc._training.models import Ensemble
from sqr_oc._training.optimiser import Optimiser
from sqr_oc._training.settings import Settings
from sqr_oc.exceptions import DivergenceError

_AVERAGING = 0.98
_PATIENCE = 3
# A pure interaction can look like noise for this long before the network finds it.
_LEAST_STEPS = 200


@dataclass
class History:
    """The training loss at each step, and the validation loss at each check."""

    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)

    @property
    def steps(self) -> int:
        """The steps taken."""
        return len(self.training)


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
    start_loss = None if validation is None else _validate(model, validation)
    if resumed and start_loss is not None:
        history.validation.append(best_loss := start_loss)

    with tqdm(total=settings.steps, disable=not settings.verbose, unit="step") as bar:
        while history.steps < settings.steps and (
            waited < _PATIENCE or history.steps < _LEAST_STEPS
        ):
            # Noisy tables peak early, so the checks start close together.
            stop = min(
                settings.steps,
                history.steps + max(10, min(history.steps // 5, settings.steps // 30)),
            )
            losses, totals = [], []
            for step in range(history.steps, stop):
                features, targets, row_weights = next(batches)
                loss = (model.loss(features, targets) * row_weights).sum()
                rate = settings.learning_rate * (1 - step / settings.steps)
                optimiser.step(loss, rate)
                average.lerp_(weights, max(1 - _AVERAGING, 1 / (1 + step / 4)))
                losses.append(loss.detach())
                totals.append(row_weights.sum())
            history.training += (torch.stack(losses) / torch.stack(totals).clamp(min=1e-9)).tolist()
            if not (math.isfinite(history.training[-1]) and weights.isfinite().all()):
                raise _diverged(settings, "the loss is no longer finite")

            waited += 1
            if validation is not None:
                current = weights.clone()
                weights.copy_(average)
                history.validation.append(_validate(model, validation))
                weights.copy_(current)
            if validation is None or history.validation[-1] < best_loss:
                best_loss, waited = min(history.validation, default=math.inf), 0
                best.copy_(average)
            bar.set_postfix(loss=history.training[-1], refresh=False)
            bar.update(len(losses))

    ran_away = (
        min(history.training) > 100 if start_loss is None else best_loss > 10 + 3 * abs(start_loss)
    )
    if ran_away:
        raise _diverged(settings, "the loss is far above that of an untrained network")
    weights.copy_(best)
    return history


def _validate(model: Ensemble, batch: Batch) -> float:
    """The mean loss on `batch`. The model gets to see the losses too."""
    model.eval()
    with torch.no_grad():
        losses = model.loss(batch.features, batch.targets).cpu().double()
    model.train()
    weights = batch.weights.cpu()
    model.observe(losses, weights)
    return ((losses * weights).mean() / weights.mean()).item()


def _diverged(settings: Settings, symptom: str) -> DivergenceError:
    return DivergenceError(
        f"Training diverged: {symptom}. Lower learning_rate, which is {settings.learning_rate:g}."
    )
