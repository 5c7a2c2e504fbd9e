"""A run's history, as a CSV file and a plot."""

import csv
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from isoface.utils.atomic_files import write_atomically
from isoface_export.training.validation import ValidationMetrics

MAX_PLOT_POINTS = 200


@dataclass
class History:
    losses: list[float] = field(default_factory=list)  # one per step
    validations: dict[int, ValidationMetrics] = field(default_factory=dict)  # by completed steps


def write_curves(directory: Path, history: History) -> None:
    with write_atomically(directory / "curves.csv") as path, path.open("w", newline="") as file:
        writer = csv.DictWriter(
            file, ["step", "loss", *(column.name for column in fields(ValidationMetrics))]
        )
        writer.writeheader()
        for step, loss in enumerate([None, *history.losses]):
            metrics = history.validations.get(step)
            writer.writerow({"step": step, "loss": loss, **(asdict(metrics) if metrics else {})})
    with write_atomically(directory / "curves.png") as path:
        _plot_history(history).savefig(path)


def _plot_history(history: History) -> Figure:
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    loss_axes, rate_axes, d_prime_axes = (
        figure.add_subplot(1, 3, index, xlabel="step") for index in (1, 2, 3)
    )
    points = np.column_stack([np.arange(len(history.losses)) + 1, history.losses])
    chunks = np.array_split(points, min(len(points), MAX_PLOT_POINTS))
    loss_axes.plot(*np.transpose([chunk.mean(axis=0) for chunk in chunks]))
    loss_axes.set_title("Training loss")
    steps, validations = list(history.validations), history.validations.values()
    rate_axes.plot(
        steps, [100 * metrics.accuracy for metrics in validations], "o-", label="accuracy"
    )
    rate_axes.plot(
        steps,
        [100 * metrics.accepted for metrics in validations],
        "o-",
        label="accepted at FAR 0.1%",
    )
    rate_axes.set_title("Held-out people, %")
    rate_axes.legend()
    d_prime_axes.plot(steps, [metrics.separation for metrics in validations], "o-")
    d_prime_axes.set_title("Held-out people, d′")
    return figure
