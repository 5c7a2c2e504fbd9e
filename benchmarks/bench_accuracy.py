"""Print the accuracy of isoface and of the OpenCV baseline, in percent, as a Markdown table.

DATA contains lfw/, cfp/ and pointing04/. ISOFACE_* variables apply; the gallery is in memory.
"""

import argparse
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from common.opencv_baseline import OpenCvBaseline
from isoface import IsofaceError, Recognizer
from isoface_calibration.evaluation.identification import NOISE_STD
from isoface_calibration.evaluation.metrics import Rate
from isoface_calibration.evaluation.protocols import DEFAULT_REPEAT_COUNT, run_protocol
from isoface_calibration.evaluation.system_under_test import IsofaceSystem

DATASET_DIRECTORIES = {"lfw": "lfw", "cfp": "cfp", "door": "cfp"} | dict.fromkeys(
    ("poses", "dim", "dark"), "pointing04"
)
TIGHT_CROP_MARGIN = 0.5  # the best tested value for the baseline's pair accuracy and rank-1
BLUR_SIGMAS = (0.7, 1.0, 1.3, 1.6)  # pixels; the baseline's best is selected on the test sequences

Metrics = dict[str, Rate]


def evaluate_isoface(
    name: str, directory: Path, repeat_count: int, streams: Sequence[str] | None
) -> Metrics:
    overrides: dict[str, Any] = {"streams": streams} if streams else {}
    with Recognizer(None, gallery=None, learn=False, **overrides) as recognizer:
        return run_protocol(name, IsofaceSystem(recognizer), directory, repeat_count).metrics


def evaluate_baseline(name: str, directory: Path, repeat_count: int) -> dict[str, str]:
    def evaluate_with_blur(blur: float) -> Metrics:
        baseline = OpenCvBaseline(
            TIGHT_CROP_MARGIN if DATASET_DIRECTORIES[name] == "cfp" else 0.0, blur
        )
        return run_protocol(name, baseline, directory, repeat_count).metrics

    cells = {metric: format_percent(rate.value) for metric, rate in evaluate_with_blur(0.0).items()}
    if name in NOISE_STD:
        blurred = {blur: evaluate_with_blur(blur) for blur in BLUR_SIGMAS}
        best = max(blurred, key=lambda blur: blurred[blur]["named"].value)
        for metric, rate in blurred[best].items():
            cells[metric] += f" ({format_percent(rate.value)} with a {best} px blur)"
    return cells


def list_ablations() -> dict[str, list[str]]:
    """Map each column title to the streams that it enables."""
    with Recognizer(gallery=None) as recognizer:
        streams = recognizer.streams
    alone = {f"{stream} alone": [stream] for stream in streams}
    leave_one_out = {f"without {stream}": [s for s in streams if s != stream] for stream in streams}
    return alone | leave_one_out if len(streams) > 2 else alone


def format_percent(fraction: float) -> str:
    return f"{100 * fraction:.2f}"


def print_row(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument(
        "--only", nargs="+", choices=list(DATASET_DIRECTORIES), default=list(DATASET_DIRECTORIES)
    )
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--ablation", action="store_true", help="each stream alone and excluded")
    parser.add_argument(
        "--repeats", type=int, default=DEFAULT_REPEAT_COUNT, help="sequences per person"
    )
    args = parser.parse_args()

    variants = list_ablations() if args.ablation else {}
    header = ["protocol", "figure", "isoface", "95% interval", *["peer"][args.no_peer :], *variants]
    print_row(header)
    print_row("---" for _ in header)
    for name in args.only:
        job = name, args.data / DATASET_DIRECTORIES[name], args.repeats
        metrics = evaluate_isoface(*job, None)
        columns = [] if args.no_peer else [evaluate_baseline(*job)]
        for streams in variants.values():
            columns.append(
                {
                    f: format_percent(rate.value)
                    for f, rate in evaluate_isoface(*job, streams).items()
                }
            )
        for metric, rate in metrics.items():
            interval = f"{format_percent(rate.low)}–{format_percent(rate.high)}"
            print_row(
                [name, metric, format_percent(rate.value), interval, *(c[metric] for c in columns)]
            )


if __name__ == "__main__":
    try:
        main()
    except IsofaceError as error:
        sys.exit(str(error))
