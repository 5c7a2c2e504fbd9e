"""Reads and formats camera calibrations as ROS camera_info YAML."""

from pathlib import Path
from typing import Any

import yaml

from isoface.errors import IsofaceError
from isoface.geometry.camera import Camera

MAX_FILE_BYTES = 100_000  # a typical file has about 700


def read_camera_info(path: Path) -> Camera:
    """Read a file written by `isoface calibrate camera` or by ROS's camera_calibration."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise IsofaceError(f"Cannot read the camera file {path}: {error.strerror}.") from None
    hint = "create one with 'isoface calibrate camera'"
    if len(content) > MAX_FILE_BYTES:
        raise IsofaceError(
            f"{path} is over {MAX_FILE_BYTES // 1000} kB, too large for a camera file; {hint}."
        )
    try:
        # BaseLoader returns every scalar as a string, so 1e-05 parses with or without a dot.
        # OpenCV's first line, %YAML:1.0, is not valid YAML.
        fields = yaml.load(content.removeprefix(b"%YAML:1.0"), yaml.BaseLoader)
        distortion_model = fields.get("distortion_model", "")
        camera = Camera.from_camera_info(
            int(fields["image_width"]),
            int(fields["image_height"]),
            _parse_matrix(fields["camera_matrix"]),
            _parse_matrix(fields["distortion_coefficients"]),
            distortion_model,
        )
    except KeyError as error:
        raise IsofaceError(f"The camera file {path} has no {error}; {hint}.") from None
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        raise IsofaceError(
            f"{path} is not valid YAML; fix line {line_number}: {error.problem}."
        ) from None
    except (yaml.YAMLError, AttributeError, TypeError, ValueError, RecursionError):
        raise IsofaceError(f"{path} is not a ROS camera_info YAML file; {hint}.") from None
    except IsofaceError as error:
        raise IsofaceError(f"In {path}: {error}") from None
    if camera is None:
        raise IsofaceError(f"The camera in {path} is uncalibrated (K is zero); {hint}.")
    return camera


def _parse_matrix(matrix: Any) -> list[float]:
    if not isinstance(matrix["data"], list):
        raise TypeError
    return [float(number) for number in matrix["data"]]


def format_camera_info(camera: Camera, name: str) -> str:
    """Return the YAML text. Rectification preserves K, so the projection matrix is [K | 0]."""
    k: list[list[float]] = [[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]]
    fields = {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_name": name,
        "camera_matrix": _serialize_matrix(k),
        "distortion_model": camera.distortion_model,
        "distortion_coefficients": _serialize_matrix([list(camera.distortion) or [0] * 5]),
        "rectification_matrix": _serialize_matrix([[1, 0, 0], [0, 1, 0], [0, 0, 1]]),
        "projection_matrix": _serialize_matrix([[*row, 0] for row in k]),
    }
    return yaml.safe_dump(fields, sort_keys=False, default_flow_style=None, width=1000)


def _serialize_matrix(rows: list[list[float]]) -> dict[str, Any]:
    return {"rows": len(rows), "cols": len(rows[0]), "data": [float(n) for r in rows for n in r]}
