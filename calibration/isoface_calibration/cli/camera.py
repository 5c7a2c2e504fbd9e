"""Runs `isoface calibrate camera`."""

import argparse
import math
from dataclasses import asdict
from pathlib import Path

from tqdm import tqdm

from isoface import IsofaceError
from isoface.cli.options import require_writable
from isoface.cli.output import emit_result, print_stderr
from isoface.media.camera_info import format_camera_info, read_camera_info
from isoface.media.sources import Source, open_source
from isoface.media.sources.image_sequence import ImageSequenceSource
from isoface.messages.serialization import make_message
from isoface.utils.atomic_files import write_atomically
from isoface_calibration.camera.board import Board
from isoface_calibration.camera.board_page import render_board_page
from isoface_calibration.camera.procedure import (
    VARY_VIEWS_HINT,
    WARNING_UNCERTAINTY,
    CalibrationReport,
    calibrate_camera,
    check_calibration,
)
from isoface_calibration.camera.view_selection import (
    MAX_VIEW_COUNT,
    ViewCollector,
    compute_coverage,
    find_least_covered_region,
)

LIVE_TIMEOUT_SECONDS = 120.0
DETECTION_INTERVAL_SECONDS = 0.2  # minimum time between processed video frames
TARGET_COVERAGE = 0.8


def run(args: argparse.Namespace) -> None:
    if bool(args.print) == bool(args.sources):
        raise IsofaceError("Pass either --print board.pdf, or images, a video or a camera.")
    marker_fraction = args.marker_mm / args.square_mm if args.marker_mm else Board.marker_fraction
    columns, rows = args.squares
    board = Board(args.board, columns, rows, args.square_mm, marker_fraction, args.dictionary)
    if args.print:
        require_writable(args.print, args.force)
        _write_file(args.print, render_board_page(board, args.print.suffix))
        hint = f"Wrote {args.print}; print it at 100% and fix it to something flat."
        emit_result(args, make_message("board", file=str(args.print)), hint)
    elif args.check:
        camera = read_camera_info(args.check)
        _print_report(
            args, report := check_calibration(_collect_views(args, board), camera), args.check
        )
        if not report.is_within_tolerance:
            raise IsofaceError(f"{args.check} does not fit these views; calibrate again.")
    else:
        require_writable(args.out, args.force)  # fail before capturing any views
        report = calibrate_camera(_collect_views(args, board), args.model)
        _write_file(args.out, format_camera_info(report.camera, args.name).encode())
        _print_report(args, report, args.out)
        print_stderr(f"Wrote {args.out}; use it with: isoface run SOURCE --camera-info {args.out}")


def _write_file(path: Path, content: bytes) -> None:
    """Replace `path`, or its target if it is a symlink. A full disk leaves the old file intact."""
    with write_atomically(path.resolve()) as temporary_path:
        temporary_path.write_bytes(content)


def _collect_views(args: argparse.Namespace, board: Board) -> ViewCollector:
    collector = ViewCollector(board)
    with tqdm(unit=" images", leave=False, disable=None) as progress:
        for name in args.sources:
            with open_source(name, topic=args.topic) as source:
                max_seconds = args.seconds or (LIVE_TIMEOUT_SECONDS if source.is_live else math.inf)
                _scan_source(source, max_seconds, collector, progress)
    return collector


def _scan_source(
    source: Source, max_seconds: float, collector: ViewCollector, progress: tqdm
) -> None:
    """Add frames to `collector`. A live source stops at MAX_VIEW_COUNT and TARGET_COVERAGE."""
    if source.is_live:
        print_stderr(
            f"Move the {collector.board} slowly across the image, tilting it in all directions."
        )
    last_timestamp = -math.inf
    for frame in source.iter_frames(max_seconds):
        if abs(frame.timestamp - last_timestamp) < DETECTION_INTERVAL_SECONDS and not isinstance(
            source, ImageSequenceSource
        ):
            continue
        last_timestamp = frame.timestamp
        collector.add_image(frame.image, source.name)
        cells = compute_coverage(collector.distinct_views, collector.image_size)
        state = f"{len(collector.distinct_views)} views, {cells.mean():.0%} covered"
        hint = "" if cells.all() else f"; move to the image's {find_least_covered_region(cells)}"
        progress.set_postfix_str(state + hint, refresh=False)
        progress.update()
        if (
            source.is_live
            and len(collector.distinct_views) >= MAX_VIEW_COUNT
            and cells.mean() >= TARGET_COVERAGE
        ):
            return


def _print_report(args: argparse.Namespace, report: CalibrationReport, file: Path) -> None:
    camera, coverage = report.camera, float(report.cells.mean())
    fields = asdict(report) | {"cells": report.cells.tolist(), "coverage": coverage}
    uncertainty = "" if report.uncertainty is None else f" ±{report.uncertainty:.2%}"
    emit_result(
        args,
        make_message("camera", file=str(file), **fields),
        f"Camera         {camera.width}×{camera.height}, {camera.distortion_model}",
        f"Focal length   {camera.fx:.1f}, {camera.fy:.1f} pixels{uncertainty}",
        f"Centre         {camera.cx:.1f}, {camera.cy:.1f}",
        f"Distortion     {', '.join(f'{k:.4g}' for k in camera.distortion) or 'none'}",
        f"Views          {report.views}, up to {report.tilt:.0f}° apart"
        + (f"; {report.left_out} more left out for their errors" if report.left_out else ""),
        f"Reprojection   {report.error:.2f} pixels RMS; {report.worst_error:.2f} in the worst view",
        f"Coverage       {coverage:.0%} of the picture",
        *(
            " " * 15 + " ".join("#" if is_covered else "." for is_covered in row)
            for row in report.cells
        ),
    )
    if (report.uncertainty or 0) > WARNING_UNCERTAINTY:
        print_stderr(f"The views are similar, so the focal length is imprecise; {VARY_VIEWS_HINT}.")
    if coverage < TARGET_COVERAGE:
        print_stderr(
            "The distortion is extrapolated in regions that the board did not cover; "
            f"add views at the image's {find_least_covered_region(report.cells)}."
        )
