"""What a network is and how it is trained, with every "auto" resolved."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """The estimator's parameters as plain Python values."""

    head: str  # "monotone", "level_input" or "gaussian"
    hidden_layer_sizes: tuple[int, ...]
    n_members: int
    dropout: float
    learning_rate: float
    weight_decay: float
    batch_size: int
    steps: int
    verbose: bool
