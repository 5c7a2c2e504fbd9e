"""Print the measurements of docs/camera.md. In tests/, run: python -m camera.measure"""

import time
import timeit
from dataclasses import replace
from functools import partial

import numpy as np

from isoface.geometry.pose import transform_to_camera_frame
from isoface_calibration.camera.board import Board
from isoface_calibration.camera.procedure import calibrate_camera
from isoface_calibration.camera.view_selection import ViewCollector
from support.lenses import LENSES, render_board_images, simulate_head_pose
from support.synthetic_faces import compute_rotation_error


def measure_focal_error(camera, board, seed):
    collector = ViewCollector(board)
    for image in render_board_images(camera, board, 25, seed=seed):
        collector.add_image(image, "the simulation")
    estimated = calibrate_camera(collector, camera.distortion_model).camera
    return max(abs(estimated.fx / camera.fx - 1), abs(estimated.fy / camera.fy - 1))


def measure_pose_errors(camera, assumed):
    """Return (500, 3): position error in percent of distance, rotation error in degrees, µs."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(500):
        pixel = rng.uniform(0.08, 0.92, 2) * (camera.width, camera.height)
        angles, meters = rng.uniform(-1, 1, 3) * (35, 20, 30), rng.uniform(1, 3)
        pose, rotation, position = simulate_head_pose(camera, pixel, angles, meters)
        estimate_pose = partial(transform_to_camera_frame, pose, assumed)
        estimated_rotation, estimated_position = estimate_pose()
        position_error = 100 * np.linalg.norm(estimated_position - position) / meters
        seconds = timeit.timeit(estimate_pose, timer=time.process_time, number=10) / 10
        rows.append(
            (position_error, compute_rotation_error(estimated_rotation, rotation), 1e6 * seconds)
        )
    return np.array(rows)


if __name__ == "__main__":
    for lens in LENSES:
        print(lens.distortion_model)
        for kind in "charuco", "chessboard":
            worst = max(measure_focal_error(lens, Board(kind), seed) for seed in range(5))
            print(f"  {kind}: focal length off by at most {worst:.2%}")
        for name, assumed in [
            ("calibrated", lens),
            ("no distortion", replace(lens, distortion=(), distortion_model="plumb_bob")),
        ]:
            errors = measure_pose_errors(lens, assumed)
            print(
                f"  {name}: %, °, µs: mean {errors.mean(0).round(1)}, most {errors.max(0).round(1)}"
            )
