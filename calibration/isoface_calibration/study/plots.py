"""The study's report, plotted from its JSON message. It contains no faces."""

import json
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from isoface_calibration.evaluation.plots import draw_heatmap
from isoface_calibration.study.conditions import EMBEDDER, FEATURES, METHODS, NOISE_DEGREES
from isoface_calibration.study.summary import PAPER_BEST_CONDITIONS, Row, format_lines

StudyMessage = Mapping[str, Any]
RATE_LABEL = "rank-1, %"


def write_report(directory: Path, study: StudyMessage) -> None:
    (directory / "study.json").write_text(json.dumps(study, indent=2) + "\n")
    (directory / "study.txt").write_text("\n".join(format_lines(study)) + "\n", encoding="utf-8")
    figures = {
        "shape": _plot_rates(study["identification"], "{method}, {shape}"),
        "noise": _plot_noise(study["pose_noise"]),
        "views": _plot_views(study["views"]),
        "sparse": _plot_rates(study["sparse_coding"], "{rule}, {noise}°"),
        "fusion": _plot_rates(study["fusion"], "{methods}"),
    }
    for name, figure in figures.items():
        figure.suptitle(f"{name}: {study['set']}, {study['people']} people")
        figure.savefig(directory / f"study-{name}.png", dpi=110)


def _plot_rates(rows: list[Row], label: str) -> Figure:
    figure = Figure(figsize=(10, 5), layout="constrained")
    axes = figure.add_subplot(ylabel=f"{RATE_LABEL}, with 95% intervals", ylim=(0, 102))
    features = list(dict.fromkeys(row["feature"] for row in rows))
    series = list(dict.fromkeys(map(label.format_map, rows)))
    width, paper_points = 0.8 / len(series), []
    for index, name in enumerate(series):
        series_rows = [row for row in rows if label.format_map(row) == name]
        x = [features.index(row["feature"]) - 0.4 + (index + 0.5) * width for row in series_rows]
        axes.bar(x, [row["rate"] for row in series_rows], width, label=name)
        axes.vlines(
            x,
            [row["low"] for row in series_rows],
            [row["high"] for row in series_rows],
            "black",
            lw=0.8,
        )
        paper_points += [
            (position, r["paper"])
            for position, r in zip(x, series_rows, strict=True)
            if r.get("paper") is not None
        ]
    if paper_points:
        axes.plot(*np.transpose(paper_points), "kD", mfc="white", label="the paper", clip_on=False)
    axes.set_xticks(range(len(features)), features)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _plot_noise(rows: list[Row]) -> Figure:
    figure = Figure(figsize=(10, 5), layout="constrained")
    for axes, method in zip(figure.subplots(1, 2, sharey=True), METHODS, strict=True):
        for feature in FEATURES:
            rates = [r["rate"] for r in rows if (r["method"], r["feature"]) == (method, feature)]
            axes.plot(NOISE_DEGREES, rates, "o-", label=feature)
        axes.set(
            title=method,
            xticks=NOISE_DEGREES,
            xlabel="largest pose error, degrees",
            ylabel=RATE_LABEL,
        )
        axes.set_ylim(0, 102)
        axes.grid(alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _plot_views(views: StudyMessage) -> Figure:
    """As in Figure 6: each method with the paper's best feature and the embedder, at 0°, 3°, 6°."""
    labels = views["labels"]
    key = "tilt" if len({label["expression"] for label in labels}) == 1 else "expression"
    rows, pans = (sorted({label[k] for label in labels}, reverse=True) for k in (key, "pan"))
    indices = [rows.index(v[key]) for v in labels], [pans.index(v["pan"]) for v in labels]
    rates = {(r["method"], r["feature"], r["noise"]): r["rates"] for r in views["rates"]}
    plotted = [(condition.method, condition.feature) for condition in PAPER_BEST_CONDITIONS] + [
        (m, EMBEDDER) for m in METHODS
    ]
    figure = Figure(figsize=(16, 5 + len(rows)), layout="constrained")
    panels = figure.subplots(len(plotted), 3).flat
    for axes, ((method, feature), noise) in zip(panels, product(plotted, (0, 3, 6)), strict=True):
        grid = np.full((len(rows), len(pans)), np.nan)
        grid[indices] = np.divide(rates[method, feature, noise], 100)
        draw_heatmap(axes, grid, list(map(str, rows)), list(map(str, pans)))
        axes.set(title=f"{method}, {feature}, noise {noise}°", xlabel="pan", ylabel=key)
    return figure
