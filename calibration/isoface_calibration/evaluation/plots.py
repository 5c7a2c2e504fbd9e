"""The plots of an evaluation report. They contain no faces or names."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import PercentFormatter
from scipy.stats import norm
from sklearn.metrics import brier_score_loss, roc_curve

from isoface.utils.array_types import FloatArray
from isoface_calibration.evaluation.head_pose import compute_angle_errors
from isoface_calibration.evaluation.metrics import NO_FACE_SCORE, estimate_rate
from isoface_calibration.evaluation.results import EvaluationResult

DET_TICKS = np.array([0.0001, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8])
CONFIDENCE_BIN_EDGES = (0.1, 0.3, 0.5, 0.7, 0.9)


def write_report(
    directory: Path, protocol: str, result: EvaluationResult, message: Mapping[str, Any]
) -> None:
    """File names start with `protocol`, so that several reports can share `directory`."""
    (directory / f"{protocol}.json").write_text(json.dumps(message, indent=2) + "\n")
    plots: dict[str, Callable[[Axes, EvaluationResult], None]] = {"scores": _plot_scores}
    if result.mated_scores and result.non_mated_scores:
        plots |= {"roc": _plot_roc, "det": _plot_det}
    if any(trial.prediction.candidates for trial in result.trials):
        plots["reliability"] = _plot_reliability
    if any(trial.pose for trial in result.trials):
        plots |= {"grid": _plot_pose_grid, "angles": _plot_angles}
    for name, draw in plots.items():
        figure = Figure(figsize=(7, 5), layout="constrained")
        draw(axes := figure.add_subplot(), result)
        axes.set_title(f"{protocol}: {axes.get_title()}")
        figure.savefig(directory / f"{protocol}-{name}.png", dpi=110)


def compute_accept_rates(result: EvaluationResult) -> tuple[FloatArray, FloatArray]:
    """Return FAR and TAR by descending threshold. An undetected face is never accepted."""
    is_mated = [True] * len(result.mated_scores) + [False] * len(result.non_mated_scores)
    scores = result.mated_scores + result.non_mated_scores
    far, tar, thresholds = roc_curve(is_mated, scores, drop_intermediate=False)
    return far[thresholds > NO_FACE_SCORE], tar[thresholds > NO_FACE_SCORE]


def _plot_roc(axes: Axes, result: EvaluationResult) -> None:
    far, tar = compute_accept_rates(result)
    min_far = 0.5 / len(result.non_mated_scores)  # stands for 0 on the log axis
    axes.step(np.maximum(far, min_far), tar, where="post")
    min_tar = float(tar[far == 0].max())
    axes.set(xscale="log", xlim=(min_far, 1), ylim=(max(min_tar - 0.05, 0), 1.003))
    axes.set(title="ROC", xlabel="false accept rate", ylabel="true accept rate")
    axes.grid(alpha=0.3)


def _plot_det(axes: Axes, result: EvaluationResult) -> None:
    far, tar = compute_accept_rates(result)
    limits = DET_TICKS[0], DET_TICKS[-1]
    axes.plot(*norm.ppf(np.clip([far, 1 - tar], *limits)), clip_on=False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(norm.ppf(DET_TICKS), [f"{100 * tick:g}%" for tick in DET_TICKS])
    axes.set(xlim=norm.ppf(limits), ylim=norm.ppf(limits))
    axes.set(title="DET", xlabel="false accept rate", ylabel="false reject rate")
    axes.grid(alpha=0.3)


def _plot_scores(axes: Axes, result: EvaluationResult) -> None:
    non_mated_label = "the closest other person" if result.trials else "different people"
    edges = np.histogram_bin_edges(
        [s for s in result.mated_scores + result.non_mated_scores if s > NO_FACE_SCORE], 50
    ).tolist()
    for label, scores in (
        ("the same person", result.mated_scores),
        (non_mated_label, result.non_mated_scores),
    ):
        unscored_count = scores.count(NO_FACE_SCORE)
        text = f"{label} ({unscored_count} without a score)" if unscored_count else label
        axes.hist(scores, edges, alpha=0.6, label=text)
    axes.set(title="scores", xlabel="score", ylabel="count")
    axes.margins(y=0.2)
    axes.legend(loc="upper right")


def _plot_reliability(axes: Axes, result: EvaluationResult) -> None:
    trials = [trial for trial in result.trials if trial.prediction.candidates]
    confidences = np.array([trial.prediction.confidence for trial in trials], float)
    is_correct, people = (
        np.array([t.is_rank_one for t in trials]),
        np.array([t.person for t in trials]),
    )
    axes.plot((0, 1), (0, 1), "--", color="gray")
    bins = np.digitize(confidences, CONFIDENCE_BIN_EDGES)
    for in_bin in (bins == bin_index for bin_index in np.unique(bins)):
        x, accuracy = (
            confidences[in_bin].mean(),
            estimate_rate(is_correct[in_bin], people[in_bin].tolist()),
        )
        axes.plot(
            (x, x), (accuracy.low, accuracy.high), "-", [x], [accuracy.value], "o", color="C0"
        )
        axes.annotate(
            str(accuracy.trials),
            (x, accuracy.low),
            (0, -11),
            textcoords="offset points",
            ha="center",
        )
    unknown_fraction = np.mean([not trial.is_enrolled for trial in trials])
    brier = brier_score_loss(is_correct, confidences, pos_label=True)
    axes.set(title=f"reliability (Brier score {brier:.3f}, {unknown_fraction:.0%} strangers)")
    axes.set(xlabel="confidence", ylabel="share whose best candidate is right", ylim=(-0.08, 1.05))


def draw_heatmap(
    axes: Axes, grid: FloatArray, rows: Sequence[str], columns: Sequence[str]
) -> AxesImage:
    """Draw fractions from 0 to 1 as colors and percentages; NaN cells are blank."""
    image = axes.imshow(grid, vmin=0, vmax=1, aspect="auto")
    for row, column in np.argwhere(np.isfinite(grid)):
        color = "black" if grid[row, column] > 0.5 else "white"
        text = f"{100 * grid[row, column]:.0f}"
        axes.text(column, row, text, ha="center", va="center", color=color, size=8)
    axes.set_xticks(range(len(columns)), columns)
    axes.set_yticks(range(len(rows)), rows)
    return image


def _plot_pose_grid(axes: Axes, result: EvaluationResult) -> None:
    hits_by_pose: dict[tuple[int, int], list[bool]] = {}
    for trial in result.trials:
        hits_by_pose.setdefault(trial.pose or (0, 0), []).append(trial.is_identified)
    tilts, pans = (sorted(set(labels), reverse=True) for labels in zip(*hits_by_pose, strict=True))
    grid = np.array([[np.mean(hits_by_pose.get((t, p), np.nan)) for p in pans] for t in tilts])
    image = draw_heatmap(axes, grid, list(map(str, tilts)), list(map(str, pans)))
    axes.set(title="named, by pose", xlabel="pan (positive faces image-left)", ylabel="tilt")
    axes.figure.colorbar(image, format=PercentFormatter(1))


def _plot_angles(axes: Axes, result: EvaluationResult) -> None:
    axes.plot((-90, 90), (-90, 90), "--", color="gray", label="exact")
    for axis, errors in compute_angle_errors(result.trials).items():
        axes.plot([e.label for e in errors], [e.mean for e in errors], "o-", label=axis)
    ticks = range(-90, 91, 30)
    axes.set(title="head pose", xticks=ticks, yticks=ticks)
    axes.set(xlabel="label, degrees", ylabel="mean reported angle, degrees")
    axes.grid(alpha=0.3)
    axes.legend()
