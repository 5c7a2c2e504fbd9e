"""Camera intrinsics and lens distortion, following ROS CameraInfo and OpenCV conventions."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from isoface.errors import IsofaceError

# Many drivers report plumb_bob with 8 coefficients. It shares rational_polynomial's formula.
MAX_COEFFICIENT_COUNTS = {"plumb_bob": 8, "rational_polynomial": 8, "equidistant": 4}
DISTORTION_MODEL_ALIASES = {
    "": "plumb_bob",
    "fisheye": "equidistant",
    "kannala_brandt": "equidistant",
}
ASPECT_TOLERANCE = 0.01  # 848×480 counts as 16:9
MAX_NEWTON_STEPS, TOLERANCE_PIXELS, DIFFERENCE_STEP = 12, 0.02, 1e-6


class CameraRay(NamedTuple):
    """The viewing direction of a pixel, and the local similarity transform of the lens there."""

    direction: tuple[float, float, float]  # unit vector: x right, y down, z forward
    magnification: float  # pixels per radian, averaged over all directions
    roll: float  # radians clockwise in the image


@dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels for a `width`×`height` image, and the lens distortion."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()  # k1 k2 p1 p2 k3 k4 k5 k6; if equidistant, k1 to k4
    distortion_model: str = "plumb_bob"

    def __post_init__(self) -> None:
        object.__setattr__(self, "distortion", tuple(self.distortion))
        sizes = self.width, self.height, self.fx, self.fy
        numbers = *sizes, self.cx, self.cy, *self.distortion
        if not all(abs(number) < 1e9 for number in numbers) or min(sizes) < 1:
            raise IsofaceError(
                "Camera parameters must be finite, and the image size and focal lengths at least "
                "1 pixel; recalibrate the camera."
            )
        if self.distortion_model not in MAX_COEFFICIENT_COUNTS:
            raise IsofaceError(
                f"The distortion model {self.distortion_model!r} is not supported; "
                f"calibrate with one of {', '.join(MAX_COEFFICIENT_COUNTS)}."
            )
        if any(self.distortion[(max_count := MAX_COEFFICIENT_COUNTS[self.distortion_model]) :]):
            raise IsofaceError(
                f"The distortion model {self.distortion_model} takes at most {max_count} "
                "coefficients; recalibrate the camera."
            )

    @classmethod
    def from_field_of_view(cls, width: int, height: int, degrees: float) -> "Camera":
        """Create a pinhole camera with a field of view of `degrees` along its longer side."""
        focal_length = max(max(width, height) / 2 / math.tan(math.radians(degrees) / 2), 1.0)
        return cls(width, height, focal_length, focal_length, (width - 1) / 2, (height - 1) / 2)

    @classmethod
    def from_camera_info(
        cls,
        width: int,
        height: int,
        k: Iterable[float],
        d: Iterable[float] = (),
        distortion_model: str = "plumb_bob",
    ) -> "Camera | None":
        """Create a camera from CameraInfo fields (`k` row-major); None if it is uncalibrated."""
        matrix, distortion = [*map(float, k)], tuple(map(float, d))
        if len(matrix) != 9:
            raise IsofaceError(
                f"The camera matrix K must have 9 numbers, got {len(matrix)}; pass the full matrix."
            )
        fx, _, cx, _, fy, cy, *_ = matrix
        if fx == 0:  # the CameraInfo convention for an uncalibrated camera
            return None
        model = DISTORTION_MODEL_ALIASES.get(distortion_model, distortion_model)
        if model not in MAX_COEFFICIENT_COUNTS and not any(distortion):
            model = "plumb_bob"  # drivers of rectified cameras report "none" or similar
        return cls(int(width), int(height), fx, fy, cx, cy, distortion, model)

    def scale_to_size(self, width: int, height: int) -> "Camera | None":
        """Rescale the intrinsics. Return None if the aspect ratio differs (an unknown crop)."""
        if (width, height) == (self.width, self.height):
            return self
        scale_x, scale_y = width / self.width, height / self.height
        if abs(scale_x / scale_y - 1) > ASPECT_TOLERANCE:
            return None
        cx, cy = (self.cx + 0.5) * scale_x - 0.5, (self.cy + 0.5) * scale_y - 0.5
        fx, fy = max(self.fx * scale_x, 1.0), max(self.fy * scale_y, 1.0)
        return replace(self, width=width, height=height, fx=fx, fy=fy, cx=cx, cy=cy)

    def compute_ray(self, x: float, y: float) -> CameraRay:
        """Unproject pixel (`x`, `y`) by Newton's method in stereographic coordinates.

        A direction θ off the axis is the complex number w with |w| = 2 tan(θ/2). This mapping is
        conformal and valid beyond 90°, so d(pixel)/dw gives the magnification and the roll.
        """
        target = complex(x - self.cx, y - self.cy)
        w = complex(target.real / self.fx, target.imag / self.fy)
        if self.distortion_model != "equidistant":
            w *= 2 / (1 + math.hypot(1, abs(w)))
        best, derivative, min_error = 0j, complex(self.fx + self.fy) / 2, math.inf
        for _ in range(MAX_NEWTON_STEPS):
            pixel = self._project_direction(w)
            d_dx = (self._project_direction(w + DIFFERENCE_STEP) - pixel) / DIFFERENCE_STEP
            d_dy = (self._project_direction(w + DIFFERENCE_STEP * 1j) - pixel) / DIFFERENCE_STEP
            determinant, residual = _compute_cross_product(d_dx, d_dy), target - pixel
            # Outside the calibrated area the polynomial may be non-monotonic; backtrack.
            if not (determinant > 0 and abs(residual) < min_error):
                w = (w + best) / 2
                continue
            best, derivative, min_error = w, (d_dx - 1j * d_dy) / 2, abs(residual)
            if min_error < TOLERANCE_PIXELS:
                break
            w += (
                complex(
                    _compute_cross_product(residual, d_dy), _compute_cross_product(d_dx, residual)
                )
                / determinant
            )
        conformal_factor = 1 + abs(best) ** 2 / 4
        direction = (
            best.real / conformal_factor,
            best.imag / conformal_factor,
            2 / conformal_factor - 1,
        )
        return CameraRay(
            direction,
            abs(derivative) * conformal_factor,
            math.atan2(derivative.imag, derivative.real),
        )

    def _project_direction(self, w: complex) -> complex:
        """Project the stereographic direction `w` to pixels relative to the principal point."""
        coefficients, radius = self.distortion + (0.0,) * 8, abs(w)
        if self.distortion_model == "equidistant":
            k1, k2, k3, k4 = coefficients[:4]
            angle = 2 * math.atan(radius / 2)
            s = angle * angle
            point = w / (radius or 1) * angle * (1 + s * (k1 + s * (k2 + s * (k3 + s * k4))))
        elif radius < 2:
            k1, k2, p1, p2, k3, k4, k5, k6 = coefficients[:8]
            undistorted, tangential = w / (1 - radius * radius / 4), complex(p2, p1)
            s = abs(undistorted) ** 2
            denominator = 1 + s * (k4 + s * (k5 + s * k6))
            radial = (1 + s * (k1 + s * (k2 + s * k3))) / (denominator or math.nan)
            point = (
                undistorted * radial
                + 2 * s * tangential
                + undistorted * undistorted * tangential.conjugate()
            )
        else:  # behind the pinhole camera
            point = complex(math.nan)
        return complex(point.real * self.fx, point.imag * self.fy)


def _compute_cross_product(a: complex, b: complex) -> float:
    return a.real * b.imag - a.imag * b.real
