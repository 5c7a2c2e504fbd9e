import itertools
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, PdfParser

from isoface import IsofaceError
from isoface.media.camera_info import format_camera_info, read_camera_info
from isoface.media.images import load_image, save_image
from isoface.media.sources import Frame, Source
from isoface.media.video_writer import VideoWriter
from isoface_calibration.camera import procedure
from isoface_calibration.camera.board import Board
from isoface_calibration.camera.procedure import calibrate_camera
from isoface_calibration.camera.view_selection import ViewCollector
from isoface_calibration.cli import camera as command
from support.lenses import FISHEYE, WEBCAM, WIDE, render_board_images

CHARUCO, CHESSBOARD = Board(), Board("chessboard")


def collect_views(board, images):
    collector = ViewCollector(board)
    for image in images:
        collector.add_image(image, "the test")
    return collector


def assert_close(actual, expected):
    assert (actual.fx, actual.fy) == pytest.approx((expected.fx, expected.fy), rel=0.01)
    assert (actual.cx, actual.cy) == pytest.approx((expected.cx, expected.cy), abs=2)
    for pixel in itertools.product((80, 560), (60, 420)):
        direction = expected.compute_ray(*pixel).direction
        assert actual.compute_ray(*pixel).direction == pytest.approx(direction, abs=0.01)


@pytest.fixture(scope="module")
def board_images():
    return list(render_board_images(WEBCAM, CHARUCO, 16))


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory, board_images):
    image_directory = tmp_path_factory.mktemp("boards")
    for index, image in enumerate([0 * board_images[0], *board_images]):
        save_image(image_directory / f"{index}.jpg", image)
    return image_directory


@pytest.mark.parametrize(
    ("board", "camera"), [(CHESSBOARD, WEBCAM), (CHARUCO, WIDE), (CHARUCO, FISHEYE)]
)
def test_simulated_intrinsics_are_recovered(board, camera):
    result = calibrate_camera(
        collect_views(board, render_board_images(camera, board, 18)), camera.distortion_model
    )
    assert_close(result.camera, camera)
    assert 0 < result.error < 0.3


def test_command_output_passes_check(isoface, image_directory):
    (report,) = isoface("calibrate", "camera", image_directory, "--json").messages
    assert_close(read_camera_info(Path("camera.yaml")), WEBCAM)
    assert report["error"] < 0.3
    assert report["coverage"] == np.mean(report["cells"]) > 0.8
    checked = isoface("calibrate", "camera", *image_directory.iterdir(), "--check", "camera.yaml")
    assert checked.status == 0
    assert "Reprojection   0." in checked.out


def test_wrong_calibration_fails_check(isoface, image_directory):
    Path("old.yaml").write_text(format_camera_info(replace(WEBCAM, fx=450, fy=450), "old"))
    result = isoface("calibrate", "camera", image_directory, "--check", "old.yaml")
    assert result.status == 1
    assert "does not fit" in result.err


def test_overwrite_requires_force_and_successful_calibration(isoface, image_directory):
    (file := Path("camera.yaml")).write_text("existing")
    assert isoface("calibrate", "camera", image_directory).failed_with("--force")
    assert isoface("calibrate", "camera", image_directory / "1.jpg", "--force").failed_with(
        "too few"
    )
    assert file.read_text() == "existing"
    assert isoface("calibrate", "camera", image_directory, "--force").status == 0
    assert_close(read_camera_info(file), WEBCAM)
    assert list(Path().iterdir()) == [file]


def test_calibrates_from_video_file(isoface, board_images):
    with VideoWriter(Path("board.mp4"), 10) as writer:
        for index, image in enumerate(board_images):
            writer.write(image, 0.4 * index)
    assert isoface("calibrate", "camera", "board.mp4").status == 0
    assert_close(read_camera_info(Path("camera.yaml")), WEBCAM)


def test_live_capture_stops_at_max_view_count(isoface, monkeypatch):
    class FakeLiveSource(Source):
        name, is_live = "camera 0", True

        def __iter__(self):
            yield from map(Frame, render_board_images(WEBCAM, CHARUCO, 70), itertools.count())
            raise AssertionError("capture should have stopped before the source ended")

        def close(self):
            pass

    monkeypatch.setattr(command, "open_source", lambda *_, **__: FakeLiveSource())
    (report,) = isoface("calibrate", "camera", 0, "--json").messages
    assert report["views"] + report["left_out"] == 40
    assert_close(read_camera_info(Path("camera.yaml")), WEBCAM)


def test_identical_views_are_rejected(board_images):
    with pytest.raises(IsofaceError, match="too similar: 12 of 12 images"):
        calibrate_camera(collect_views(CHARUCO, [board_images[0]] * 12), "plumb_bob")


@pytest.mark.parametrize("seed", range(2))
def test_parallel_boards_are_rejected(seed):
    with pytest.raises(IsofaceError, match="too similar"):
        calibrate_camera(
            collect_views(CHARUCO, render_board_images(WEBCAM, CHARUCO, 16, max_tilt=0, seed=seed)),
            "plumb_bob",
        )


@pytest.mark.parametrize(("uncertainty", "status"), [(0.02, 0), (0.05, 1)])
def test_uncertain_focal_length_warns_or_fails(
    isoface, image_directory, monkeypatch, uncertainty, status
):
    monkeypatch.setattr(procedure, "estimate_focal_uncertainty", lambda *_: uncertainty)
    result = isoface("calibrate", "camera", image_directory)
    assert result.status == status
    assert "similar" in result.err
    assert Path("camera.yaml").exists() == (status == 0)


def test_outlier_view_is_excluded(board_images):
    y, x = np.mgrid[:480, :640].astype(np.float32)
    distorted = cv2.remap(board_images[3], x + 3 * np.sin(y / 30), y, cv2.INTER_LINEAR)
    result = calibrate_camera(
        collect_views(CHARUCO, [distorted, *board_images[4:], *board_images[:3]]), "plumb_bob"
    )
    assert result.left_out >= 1
    assert result.worst_error < 1  # the distorted view has an error of 2 pixels
    assert_close(result.camera, WEBCAM)


def test_low_coverage_warns(isoface):
    for index, image in enumerate(render_board_images(WEBCAM, CHARUCO, 24, max_offset=0.1)):
        save_image(Path(f"{index}.bmp"), image)
    result = isoface("calibrate", "camera", ".")
    assert result.status == 0
    assert "add views at the image's" in result.err


def test_large_image_is_refined_at_full_resolution(board_images):
    large = cv2.resize(board_images[0], None, fx=5, fy=5, interpolation=cv2.INTER_CUBIC)
    actual, expected = (CHARUCO.detect_corners(image) for image in (large, board_images[0]))
    errors = np.linalg.norm(
        (actual.image_points[:, None] - 2) / 5 - expected.image_points, axis=2
    ).min(axis=1)
    assert np.median(errors) < 0.15


def test_mixed_image_sizes_are_rejected(board_images):
    with pytest.raises(IsofaceError, match="480×640 but earlier images are 640×480"):
        collect_views(
            CHARUCO, [board_images[0], cv2.rotate(board_images[1], cv2.ROTATE_90_CLOCKWISE)]
        )


@pytest.mark.parametrize("board", [CHARUCO, Board("chessboard", 6, 9, 33.33)])
def test_printed_board_has_requested_dimensions(isoface, board):
    shape = f"--board={board.kind}", f"--squares={board.columns}x{board.rows}"
    for name in "board.png", "board.pdf":
        isoface("calibrate", "camera", *shape, "--square-mm", board.square_mm, "--print", name)
    with Image.open("board.png") as page:
        mm_per_pixel = 25.4 / page.info["dpi"][0]
        page_mm = np.multiply(page.size, mm_per_pixel)
    view = board.detect_corners(load_image("board.png"))
    assert len(view.image_points) == len(board.corners)
    spans = np.ptp(view.image_points, axis=0) * mm_per_pixel
    assert spans == pytest.approx(np.ptp(board.corners[:, :2], axis=0), abs=0.1)
    with PdfParser.PdfParser("board.pdf") as pdf:
        points = pdf.read_indirect(pdf.pages[0])[b"MediaBox"][2:]
    assert np.multiply(points, 25.4 / 72) == pytest.approx(page_mm, abs=0.1)


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ("", "Pass either"),
        ("--print board.docx", ".pdf or .png"),
        ("--print nowhere/board.pdf", "Cannot write in the directory"),
        ("--print b.pdf --squares ten", "as 10x7"),
        ("--print b.pdf --squares 900x900", "40x40"),
        ("--print b.pdf --square-mm 0.025", "millimeters"),
        ("--print b.pdf --marker-mm 30", "between 20% and 100% of --square-mm"),
        ("--print b.pdf --dictionary 9X9", "no dictionary"),
        ("--print b.pdf --dictionary 4x4_50 --squares 12x9", "too few markers"),
        ("{}/0.jpg", "counts squares and not corners"),
        ("{} --squares 9x6", "--squares"),
        ("{} --topic /image", "no ROS bag"),
    ],
)
def test_invalid_arguments_print_one_error_and_write_nothing(
    isoface, image_directory, arguments, expected_error
):
    result = isoface("calibrate", "camera", *(a.format(image_directory) for a in arguments.split()))
    assert result.failed_with(expected_error), result.err
    assert not list(Path().iterdir())
