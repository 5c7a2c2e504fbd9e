"""The topics that need no optional ROS package."""

import math

import numpy as np
from isoface_msgs.msg import Event, Identities, Identity
from rclpy.node import Node
from sensor_msgs.msg import Image, RegionOfInterest
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from isoface import types
from isoface.media.overlay import annotate_frame
from isoface_ros.conversions.frame_output import FrameOutput
from isoface_ros.conversions.images import to_image_message
from isoface_ros.conversions.poses import compute_facing_angle, to_pose_message, to_tf_message
from isoface_ros.publishers.base import LazyPublisher
from isoface_ros.publishers.markers import to_marker_array


class IdentityPublisher:
    def __init__(self, node: Node) -> None:
        self._identities = LazyPublisher(node, Identities, "~/identities", depth=10)
        self._events = LazyPublisher(node, Event, "~/events", depth=1000)
        self._tf = LazyPublisher(node, TFMessage, "/tf", depth=100)
        self._markers = LazyPublisher(node, MarkerArray, "~/markers")
        self._debug_image = LazyPublisher(node, Image, "~/debug_image")
        self._texture = LazyPublisher(node, Image, "~/texture")

    def publish_frame(self, output: FrameOutput) -> None:
        header, faces, image = output.header, list(output.faces.values()), output.image
        self._identities.publish_if_subscribed(_to_identities_message, output)
        for face_id, event in output.events:
            self._events.publish_if_subscribed(_to_event_message, header, face_id, event)
        self._markers.publish_if_subscribed(to_marker_array, output)
        if faces:
            self._tf.publish_if_subscribed(to_tf_message, output)
            self._texture.publish_if_subscribed(_to_texture_message, header, faces)
        if image is not None:
            self._debug_image.publish_if_subscribed(
                lambda: to_image_message(annotate_frame(image, faces), header)
            )

    def close(self) -> None:
        for publisher in (self._identities, self._events, self._markers):
            publisher.close(flush=True)
        for publisher in (self._tf, self._debug_image, self._texture):
            publisher.close()


def _to_identities_message(output: FrameOutput) -> Identities:
    return Identities(
        header=output.header,
        identities=[_to_identity_message(*item) for item in output.faces.items()],
    )


def _to_identity_message(face_id: str, face: types.Face) -> Identity:
    # A NumPy scalar in a float field would abort the process.
    x0, y0, x1, y1 = map(round, face.box)
    return Identity(
        track_id=face.track_id,
        face_id=face_id,
        status=face.status,
        name=face.name or "",
        person_id=face.person_id or "",
        confidence=float(face.confidence),
        reason=face.reason or "",
        quality=float(face.quality),
        box=RegionOfInterest(x_offset=x0, y_offset=y0, width=x1 - x0, height=y1 - y0),
        pose=to_pose_message(face),
        distance=math.hypot(*face.position),
        facing_deg=compute_facing_angle(face),
        yaw_deg=float(face.yaw),
        pitch_deg=float(face.pitch),
        roll_deg=float(face.roll),
    )


def _to_event_message(header: Header, face_id: str, event: types.Event) -> Event:
    return Event(
        header=header,
        kind=event.kind,
        track_id=event.track_id,
        face_id=face_id,
        name=event.name or "",
        person_id=event.person_id or "",
    )


def _to_texture_message(header: Header, faces: list[types.Face]) -> Image:
    return to_image_message(np.hstack([face.texture for face in faces]), header, "rgba8")
