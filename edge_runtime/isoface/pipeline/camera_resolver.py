"""Selects the camera model for an image."""

import logging

from isoface.errors import IsofaceError
from isoface.geometry.camera import Camera
from isoface.media.camera_info import read_camera_info
from isoface.settings import Settings
from isoface.utils.array_types import ImageArray

log = logging.getLogger(__name__)


class CameraResolver:
    """In order of precedence: the caller's camera, `camera_info`, and `field_of_view`."""

    def __init__(self, settings: Settings) -> None:
        self._field_of_view = settings.field_of_view
        self._calibrated_camera = (
            read_camera_info(settings.camera_info) if settings.camera_info else None
        )
        self._last_size_mismatch: tuple[int, ...] | None = None

    def resolve_camera(self, image: ImageArray, explicit_camera: Camera | None) -> Camera:
        if not isinstance(explicit_camera, Camera | None):
            raise IsofaceError(
                f"camera must be an isoface.Camera, not {type(explicit_camera).__name__}."
            )
        height, width = image.shape[:2]
        if camera := explicit_camera or self._calibrated_camera:
            if resized := camera.scale_to_size(width, height):
                return resized
            # Identification needs no intrinsics, so a mismatch is not an error.
            if (
                size_mismatch := (camera.width, camera.height, width, height)
            ) != self._last_size_mismatch:
                self._last_size_mismatch = size_mismatch
                log.warning(
                    "The calibration is for %d×%d and the image is %d×%d, so positions come "
                    "from field_of_view; calibrate the camera at this size.",
                    *size_mismatch,
                )
        return Camera.from_field_of_view(width, height, self._field_of_view)
