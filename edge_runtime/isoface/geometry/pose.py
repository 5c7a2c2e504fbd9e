"""Head pose. For a frontal face, the head axes equal the camera's: x right, y down, z forward."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from isoface.geometry.camera import Camera
from isoface.utils.array_types import FloatArray


@dataclass(frozen=True, eq=False)
class Pose:
    """A scaled orthographic projection along the ray from the camera to the face."""

    rotation: FloatArray  # (3, 3) head to view
    scale: float  # pixels per millimeter
    origin: FloatArray  # (3,) pixels: the projected origin of the head frame

    def project_vertices(self, vertices: FloatArray) -> FloatArray:
        """Project (N, 3) head-frame `vertices` in millimeters to (N, 3) pixels, with depth."""
        return np.asarray(vertices @ (self.scale * self.rotation.T) + self.origin)

    def unproject_points(self, points: FloatArray) -> FloatArray:
        return np.asarray((points - self.origin) @ (self.rotation / self.scale))

    @property
    def view(self) -> "ViewAngles":
        x, y, z = self.rotation[2].tolist()
        return ViewAngles(
            math.degrees(math.atan2(-x, z)), math.degrees(math.atan2(-y, math.hypot(x, z)))
        )


class ViewAngles(NamedTuple):
    """The viewing direction relative to the head, in degrees; invariant to in-plane rotation."""

    yaw: float
    pitch: float

    @property
    def rotation(self) -> FloatArray:
        return np.asarray(euler_to_rotation(0, self.pitch, 0) @ euler_to_rotation(self.yaw, 0, 0))

    def compute_distance(self, view: "ViewAngles") -> float:
        return math.hypot(self.yaw - view.yaw, self.pitch - view.pitch)

    @property
    def off_axis_angle(self) -> float:
        """The angle from frontal, in degrees."""
        return math.hypot(self.yaw, self.pitch)


FRONTAL = ViewAngles(0.0, 0.0)


def euler_to_rotation(yaw: float, pitch: float, roll: float) -> FloatArray:
    """Convert degrees to (3, 3). Positive yaw is image-left, pitch is up, roll is clockwise."""
    (cy, sy), (cp, sp), (cr, sr) = (
        (math.cos(angle), math.sin(angle)) for angle in map(math.radians, (yaw, pitch, roll))
    )
    about_y = np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]], np.float32)
    about_x = np.array([[1, 0, 0], [0, cp, sp], [0, -sp, cp]], np.float32)
    about_z = np.array([[cr, -sr, 0], [sr, cr, 0], [0, 0, 1]], np.float32)
    return about_y @ about_x @ about_z


def rotation_to_euler(rotation: FloatArray) -> tuple[float, float, float]:
    """Return yaw, pitch and roll in degrees: the inverse of `euler_to_rotation`."""
    (_, _, xz), (yx, yy, yz), (_, _, zz) = rotation.tolist()
    return (
        math.degrees(math.atan2(xz, zz)),
        math.degrees(math.atan2(yz, math.hypot(xz, zz))),
        math.degrees(math.atan2(yx, yy)),
    )


def transform_to_camera_frame(
    pose: Pose, camera: Camera
) -> tuple[FloatArray, tuple[float, float, float]]:
    """Return the head's (3, 3) rotation and its position in meters, in the camera frame.

    `pose` is relative to the viewing ray, so an off-center face that points at the lens is rotated
    from the optical axis by the ray's angle.
    """
    (x, y, z), magnification, roll = camera.compute_ray(*pose.origin[:2].tolist())
    k, c, s = 1 / (1 + z), math.cos(roll), math.sin(roll)
    axis_to_ray = [[1 - k * x * x, -k * x * y, x], [-k * x * y, 1 - k * y * y, y], [-x, -y, z]]
    view_to_camera = np.array(
        [[c * i - s * j, s * i + c * j, n] for i, j, n in axis_to_ray], np.float32
    )
    distance = magnification / pose.scale / 1000
    return view_to_camera @ pose.rotation, (x * distance, y * distance, z * distance)
