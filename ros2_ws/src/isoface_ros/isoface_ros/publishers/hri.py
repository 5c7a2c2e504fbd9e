"""The ROS4HRI contract (REP-155): what hri_face_detect and hri_face_identification publish."""

import math
import time

import cv2
import numpy as np
from hri_msgs.msg import (
    FacialLandmarks,
    IdsList,
    IdsMatch,
    NormalizedPointOfInterest2D,
    NormalizedRegionOfInterest2D,
)
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from isoface.geometry.mesh import IBUG_68, KEYPOINT_WEIGHTS
from isoface.geometry.transforms import RotatedRoi, warp_roi
from isoface.types import Face
from isoface.utils.array_types import ImageArray
from isoface_ros.conversions.frame_output import FrameOutput
from isoface_ros.conversions.images import to_image_message
from isoface_ros.publishers.base import LazyPublisher

CROP_SIZE = 128
MATCH_REPEAT_SECONDS = 1.0  # for a person manager that starts late


class HriPublisher:
    def __init__(self, node: Node, min_confidence: float) -> None:
        self._node, self._min_confidence = node, min_confidence
        self._tracked = LazyPublisher(node, IdsList, "/humans/faces/tracked")
        self._matches = LazyPublisher(node, IdsMatch, "/humans/candidate_matches", depth=10)
        self._face_publishers: dict[str, list[LazyPublisher]] = {}
        # The time of the last match message, by (person_id, face_id).
        self._match_sent_times: dict[tuple[str, str], float] = {}

    def publish_frame(self, output: FrameOutput) -> None:
        for face_id in output.faces.keys() - self._face_publishers.keys():
            self._face_publishers[face_id] = [
                LazyPublisher(self._node, message_type, f"/humans/faces/{face_id}/{name}")
                for name, message_type, _ in FACE_TOPICS
            ]
        self._tracked.publish_if_subscribed(
            lambda: IdsList(header=output.header, ids=list(output.faces))
        )
        for face_id, face in output.faces.items():
            for publisher, (_, _, make_message) in zip(
                self._face_publishers[face_id], FACE_TOPICS, strict=True
            ):
                publisher.publish_if_subscribed(make_message, face, output.image, output.header)
        self._publish_matches(output)
        for face_id, event in output.events:
            if event.kind == "lost":
                self._close_face_publishers(face_id)

    def close(self) -> None:
        self._tracked.close(flush=True)
        self._matches.close(flush=True)
        for face_id in list(self._face_publishers):
            self._close_face_publishers(face_id)

    def _close_face_publishers(self, face_id: str) -> None:
        for publisher in self._face_publishers.pop(face_id, []):
            publisher.close()

    def _publish_matches(self, output: FrameOutput) -> None:
        # The person manager ignores a match below 0.5; a known face has passed a stricter test.
        confidences = {
            (face.person_id, face_id): (1 + float(face.confidence)) / 2
            for face_id, face in output.faces.items()
            if face.person_id and face.confidence >= self._min_confidence
        }
        now = time.monotonic()
        for pair in self._match_sent_times.keys() - confidences.keys():
            self._matches.publish_if_subscribed(_to_match_message, *pair, 0.0)
            del self._match_sent_times[pair]
        for pair, confidence in confidences.items():
            if now >= self._match_sent_times.get(pair, -math.inf) + MATCH_REPEAT_SECONDS:
                self._matches.publish_if_subscribed(_to_match_message, *pair, confidence)
                self._match_sent_times[pair] = now


def _to_match_message(person_id: str, face_id: str, confidence: float) -> IdsMatch:
    return IdsMatch(
        id1=person_id,
        id1_type=IdsMatch.PERSON,
        id2=face_id,
        id2_type=IdsMatch.FACE,
        confidence=confidence,
    )


def _to_roi_message(face: Face, image: ImageArray, header: Header) -> NormalizedRegionOfInterest2D:
    x0, y0, x1, y1 = np.divide(face.box, image.shape[1::-1] * 2).tolist()
    return NormalizedRegionOfInterest2D(
        header=header, xmin=x0, ymin=y0, xmax=x1, ymax=y1, c=float(face.quality)
    )


def _to_landmarks_message(face: Face, image: ImageArray, header: Header) -> FacialLandmarks:
    height, width = image.shape[:2]
    eyes = KEYPOINT_WEIGHTS[:2] @ face.landmarks  # the person's right eye is the image's left one
    points = np.vstack([face.landmarks[list(IBUG_68)], eyes])[:, :2] / (width, height)
    clipped = points.clip(0, 1)
    is_valid = (points == clipped).all(axis=1)
    is_valid[len(IBUG_68) :] = False  # the mesh has no pupils; these are the eye centers
    landmarks = [
        NormalizedPointOfInterest2D(x=x, y=y, c=c)
        for x, y, c in np.column_stack([clipped, is_valid]).tolist()
    ]
    return FacialLandmarks(header=header, landmarks=landmarks, height=height, width=width)


def _crop_square(face: Face, image: ImageArray, angle: float) -> ImageArray:
    x0, y0, x1, y1 = face.box
    roi = RotatedRoi((x0 + x1) / 2, (y0 + y1) / 2, max(x1 - x0, y1 - y0, 1), angle)
    return warp_roi(image, roi.compute_transform(CROP_SIZE), CROP_SIZE, cv2.BORDER_CONSTANT)


def _to_cropped_message(face: Face, image: ImageArray, header: Header) -> Image:
    """The bounding box region, centered and padded with black."""
    crop, (x0, y0, x1, y1) = _crop_square(face, image, 0.0), face.box
    size = np.array([y1 - y0, x1 - x0])
    top, left = np.rint((1 - size / max(*size, 1)) * CROP_SIZE / 2).astype(int)
    padded = np.zeros_like(crop)
    inner = np.s_[top : CROP_SIZE - top, left : CROP_SIZE - left]
    padded[inner] = crop[inner]
    return to_image_message(padded, header)


def _to_aligned_message(face: Face, image: ImageArray, header: Header) -> Image:
    """The face crop, rotated so that the eyes are horizontal."""
    dx, dy, _ = (KEYPOINT_WEIGHTS[1] - KEYPOINT_WEIGHTS[0]) @ face.landmarks
    return to_image_message(_crop_square(face, image, math.atan2(dy, dx)), header)


FACE_TOPICS = (
    ("roi", NormalizedRegionOfInterest2D, _to_roi_message),
    ("landmarks", FacialLandmarks, _to_landmarks_message),
    ("cropped", Image, _to_cropped_message),
    ("aligned", Image, _to_aligned_message),
)
