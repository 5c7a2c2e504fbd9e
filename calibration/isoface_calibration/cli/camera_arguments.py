"""The options of `isoface calibrate camera`."""

import argparse
import re
from pathlib import Path

from isoface.cli import options
from isoface.geometry.camera import MAX_COEFFICIENT_COUNTS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="*", metavar="SOURCE", help="images, a directory, video, bag or camera")
    add("--topic", help="a bag's image topic, if it has several")
    add(
        "--seconds",
        type=options.parse_positive_float,
        help="maximum capture time (default if live: 120)",
    )
    add(
        "--model",
        choices=list(MAX_COEFFICIENT_COUNTS),
        default="plumb_bob",
        help="default: plumb_bob",
    )
    add("--name", default="camera", help="the camera_name that a ROS driver expects in the file")
    add("--force", action="store_true", help="replace the file if it exists")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--out", type=Path, default="camera.yaml", metavar="FILE", help="default: camera.yaml")
    add("--print", type=Path, metavar="FILE", help="only write the board, as a .pdf or .png")
    add("--check", type=Path, metavar="FILE", help="only test this calibration on the views")
    add = parser.add_argument_group("the board").add_argument
    add("--board", choices=["charuco", "chessboard"], default="charuco", help="default: charuco")
    add(
        "--squares",
        type=_parse_squares,
        default="10x7",
        help="squares, not corners (default: 10x7)",
    )
    add(
        "--square-mm",
        type=options.parse_positive_float,
        default=25,
        metavar="MM",
        help="default: 25",
    )
    add(
        "--marker-mm",
        type=options.parse_positive_float,
        metavar="MM",
        help="default: 3/4 of a square",
    )
    add("--dictionary", default="4X4_250", help="the markers' ArUco dictionary (default: 4X4_250)")


def _parse_squares(text: str) -> tuple[int, int]:
    if not (size := re.fullmatch(r"(\d+) ?[xX×] ?(\d+)", text)):
        raise argparse.ArgumentTypeError(f"expected columns and rows such as 10x7, got {text}")
    return int(size[1]), int(size[2])
