"""The hyperparameters, importable without PyTorch. Field names are checkpoint and JSON keys."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from isoface.models.manifest import Panel

Loss = Literal["distil", "softmax", "arcface"]


@dataclass(frozen=True)
class Recipe:
    name: Literal["fast", "paper"]
    loss: Loss
    kinds: str  # map kinds to train on
    epochs: float  # an epoch uses one map of every image
    batch_size: int  # total over all processes
    learning_rate: float  # in the fast recipe, relative to each tensor's RMS
    weight_decay: float
    panels: tuple[Panel, ...] = ("texture",)
    width: float = 1.0  # channel multiplier of the paper's network
    held_out: float = 0.2  # validation fraction of the people with at least two images
    seed: int = 0

    @property
    def from_scratch(self) -> bool:
        return self.name == "paper"

    @property
    def needs_teacher(self) -> bool:
        return self.loss == "distil" or not self.from_scratch

    def with_overrides(self, **overrides: Any) -> "Recipe":
        """A copy with the `overrides` that are not None."""
        return replace(
            self, **{key: value for key, value in overrides.items() if value is not None}
        )


RECIPES = {
    "fast": Recipe("fast", "distil", "AB", 4, batch_size=16, learning_rate=3e-3, weight_decay=0),
    "paper": Recipe(
        "paper", "softmax", "ABCD", 40, batch_size=64, learning_rate=1e-3, weight_decay=0.05
    ),
}
