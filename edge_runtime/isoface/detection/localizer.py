"""Face localization: validated landmarks from detections or from the previous frame's ROIs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from isoface.detection.detectors import Detector
from isoface.detection.landmarks import Landmarker, Landmarks, make_landmarks
from isoface.detection.multiscale import (
    SAME_FACE_OVERLAP,
    Detection,
    detect_faces,
    detect_mirrored,
    detect_rolled,
    non_max_suppression,
)
from isoface.geometry.transforms import Box, RotatedRoi, intersection_over_minimum
from isoface.utils.array_types import ImageArray

MAX_ROI_MISALIGNMENT = 0.12  # above this, the landmarks are predicted again on the updated ROI
HIGH_PRESENCE = 12.0  # below this logit, a second, mirrored pass improves the landmarks
FALLBACK_TOLERANCE = 6.0
MIN_NEIGHBOR_SCORE = 0.55
SMALL_IMAGE_SIDE = 200  # pixels; a still image up to this size is searched at full resolution
ROLL_ANGLES = (70.0, -70.0)  # degrees; with the detector's roll tolerance, they cover ±90°
COARSE_SIZE_FACTOR = 3.2  # the minimum face size of a coarse search, as a multiple of `min_face`


def is_face(score: float, presence: float) -> bool:
    """Trade off both confidences: `presence` is low for profiles, and `score` for close-ups."""
    return presence > float(np.interp(score, (0.3, 0.6, 0.78, 0.85), (12.0, 3.0, -2.0, -12.0)))


def is_below_overlap_threshold(box: Box, faces: Sequence[Landmarks]) -> bool:
    return all(intersection_over_minimum(box, face.box) < SAME_FACE_OVERLAP for face in faces)


def _blend_landmarks(first: Landmarks, second: Landmarks) -> Landmarks:
    weight = 0.5 + 0.5 * float(np.tanh((second.presence - first.presence) / 4))
    points = first.points + np.float32(weight) * (second.points - first.points)
    return make_landmarks(points, max(first.presence, second.presence))


def _blend_detector_keypoints(face: Landmarks, detection: Detection) -> Landmarks:
    """Blend toward the detector's keypoints, which are better at low presence (full profile)."""
    weight = 0.5 - 0.5 * float(np.tanh((face.presence + 1.5) / 1.4))
    return replace(face, keypoints=face.keypoints + weight * (detection.keypoints - face.keypoints))


class FaceLocalizer:
    def __init__(self, detector: Detector, landmarker: Landmarker) -> None:
        self.detector = detector
        self._landmarker = landmarker

    def track_landmarks(
        self, image: ImageArray, rois: Sequence[RotatedRoi], neighbor_regions: Sequence[RotatedRoi]
    ) -> list[Landmarks | None]:
        """Return the landmarks per ROI, or None if lost. `neighbor_regions` covers all faces."""
        faces = self._landmarker.predict_landmarks(image, rois, neighbor_regions)
        faces = self._refine_misaligned(image, rois, faces, neighbor_regions)
        return [None if face.is_low_confidence else face for face in faces]

    def confirm_detections(
        self,
        image: ImageArray,
        detections: Sequence[Detection],
        known_faces: Sequence[Landmarks] = (),
        tolerance: float = 0.0,
    ) -> list[Landmarks]:
        """Return landmarks for the `detections` that pass `is_face` and overlap no known face."""
        detections = sorted(detections, key=lambda detection: -detection.score)
        rois = [detection.roi for detection in detections]
        neighbor_regions = [
            r for r, d in zip(rois, detections, strict=True) if d.score > MIN_NEIGHBOR_SCORE
        ]
        neighbor_regions += [face.roi for face in known_faces]
        faces = self._landmarker.predict_landmarks(image, rois, neighbor_regions)
        uncertain_indices = [i for i, face in enumerate(faces) if face.presence < HIGH_PRESENCE]
        mirrored = self._landmarker.predict_landmarks(
            image, [rois[i] for i in uncertain_indices], neighbor_regions, mirrored=True
        )
        for i, face in zip(uncertain_indices, mirrored, strict=True):
            faces[i] = _blend_landmarks(faces[i], face)
        confirmed = list(known_faces)
        for face, detection in zip(
            self._refine_misaligned(image, rois, faces, neighbor_regions), detections, strict=True
        ):
            if is_face(detection.score, face.presence + tolerance) and is_below_overlap_threshold(
                face.box, confirmed
            ):
                confirmed.append(_blend_detector_keypoints(face, detection))
        return confirmed[len(known_faces) :]

    def find_faces(self, image: ImageArray, min_face: float, max_faces: int) -> list[Landmarks]:
        """Return up to `max_faces` faces of a still `image`, largest first."""
        detector_min_size = self.detector.min_face_size
        min_size = min(
            min_face, detector_min_size * max(max(image.shape[:2]) / SMALL_IMAGE_SIDE, 1)
        )
        detections = sort_by_size(detect_faces(self.detector, image, min_size))
        faces = self.confirm_detections(image, detections[: 2 * max_faces])
        confident = [face for face in faces if face.presence > HIGH_PRESENCE]
        # A face with large roll is either missed by the detector or gets inaccurate landmarks.
        if not faces or len(confident) < len(faces):
            rolled = detect_rolled(
                self.detector, image, compute_coarse_face_size(image, min_face), ROLL_ANGLES
            )
            unmatched = [
                d for d in rolled[:max_faces] if is_below_overlap_threshold(d.box, confident)
            ]
            for face in self.confirm_detections(image, unmatched):
                overlapping = [
                    existing
                    for existing in faces
                    if not is_below_overlap_threshold(face.box, [existing])
                ]
                if face.presence > max([HIGH_PRESENCE] + [r.presence + 8 for r in overlapping]):
                    faces = [existing for existing in faces if existing not in overlapping] + [face]
        if not faces:
            # Fallback: accept the top detection with a relaxed presence threshold.
            mirrored = detect_mirrored(
                self.detector, image, compute_coarse_face_size(image, min_size)
            )
            faces = self.confirm_detections(
                image, non_max_suppression(detections + mirrored)[:1], tolerance=FALLBACK_TOLERANCE
            )
        return sorted(faces, key=lambda face: -face.size)[:max_faces]

    def _refine_misaligned(
        self,
        image: ImageArray,
        rois: Sequence[RotatedRoi],
        faces: list[Landmarks],
        neighbor_regions: Sequence[RotatedRoi],
    ) -> list[Landmarks]:
        """Predict the landmarks again for `faces` whose input ROI was misaligned."""
        retry_indices = [
            i
            for i, f in enumerate(faces)
            if f.roi.compute_misalignment(rois[i]) > MAX_ROI_MISALIGNMENT
        ]
        retried = self._landmarker.predict_landmarks(
            image, [faces[i].roi for i in retry_indices], neighbor_regions
        )
        for i, face in zip(retry_indices, retried, strict=True):
            if face.presence > min(faces[i].presence, HIGH_PRESENCE):
                faces[i] = face
        return faces


def sort_by_size(detections: Sequence[Detection]) -> list[Detection]:
    return sorted(detections, key=lambda detection: detection.box[1] - detection.box[3])


def compute_coarse_face_size(image: ImageArray, min_face: float) -> float:
    """Return the minimum face size in pixels for a coarse search of `image`."""
    side = min(image.shape[:2])
    return max(min(COARSE_SIZE_FACTOR * min_face, side / 4.5), side / 6.5, min_face)
