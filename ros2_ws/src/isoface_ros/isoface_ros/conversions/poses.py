"""Head poses in the conventions of ROS (REP-103 and REP-155)."""

import math

import cv2
import numpy as np
from geometry_msgs.msg import Point, Pose, Quaternion, Transform, TransformStamped, Vector3
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from isoface.types import Face
from isoface_ros.conversions.frame_output import FrameOutput

# The columns are the face frame's axes in the head frame: out of the face, to its left, and up.
FACE_TO_HEAD = np.array([[0.0, 1, 0], [0, 0, -1], [-1, 0, 0]])
# The gaze frame is an optical one: z forward, x right, y down. It follows the head, not the eyes.
GAZE_IN_FACE = Transform(rotation=Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5))


def to_pose_message(face: Face) -> Pose:
    rotation_vector = cv2.Rodrigues(face.rotation @ FACE_TO_HEAD)[0].ravel()
    angle = math.hypot(*rotation_vector)
    qx, qy, qz = (rotation_vector * (math.sin(angle / 2) / (angle or 1))).tolist()
    x, y, z = map(float, face.position)
    orientation = Quaternion(x=qx, y=qy, z=qz, w=math.cos(angle / 2))
    return Pose(position=Point(x=x, y=y, z=z), orientation=orientation)


def compute_facing_angle(face: Face) -> float:
    """The angle in degrees between the head's forward axis and the direction to the camera."""
    cosine = float(face.rotation[:, 2] @ face.position) / math.hypot(*face.position)
    return math.degrees(math.acos(min(max(cosine, -1.0), 1.0)))


def to_tf_message(output: FrameOutput) -> TFMessage:
    transforms = []
    for face_id, face in output.faces.items():
        pose, face_frame_id = to_pose_message(face), f"face_{face_id}"
        translation = Vector3(x=pose.position.x, y=pose.position.y, z=pose.position.z)
        transforms += [
            TransformStamped(
                header=output.header,
                child_frame_id=face_frame_id,
                transform=Transform(translation=translation, rotation=pose.orientation),
            ),
            TransformStamped(
                header=Header(stamp=output.header.stamp, frame_id=face_frame_id),
                child_frame_id=f"gaze_{face_id}",
                transform=GAZE_IN_FACE,
            ),
        ]
    return TFMessage(transforms=transforms)
