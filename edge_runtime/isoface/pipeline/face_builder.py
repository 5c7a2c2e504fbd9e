"""Builds the public `Face` from an observation and its decision."""

from isoface.geometry.camera import Camera
from isoface.geometry.pose import rotation_to_euler, transform_to_camera_frame
from isoface.geometry.transforms import clip_box
from isoface.recognition.decision import Decision, DecisionInput
from isoface.recognition.observation import Observation
from isoface.types import Candidate, Face
from isoface.utils.array_types import ImageArray


def build_face(
    observation: Observation,
    decision_input: DecisionInput,
    decision: Decision,
    camera: Camera,
    *,
    track_id: int | None,
    quality: float,
    texture: ImageArray,
) -> Face:
    """`texture` is the (224, 224, 4) BGRA map, which must not be modified afterwards."""
    pose, match = observation.fit.pose, decision.match
    rotation, position = transform_to_camera_frame(pose, camera)
    yaw, pitch, roll = rotation_to_euler(pose.rotation)
    matches = [] if decision_input.pending_reason else decision_input.matches
    return Face(
        track_id=track_id,
        box=clip_box(observation.landmarks.box, observation.image),
        status=decision.status,
        name=match.name if match else None,
        person_id=match.person_id if match else None,
        confidence=matches[0].confidence if matches else 0.0,
        candidates=[Candidate(candidate.name, candidate.score) for candidate in matches],
        reason=decision.reason.value if decision.reason else None,
        yaw=yaw,
        pitch=pitch,
        roll=roll,
        position=position,
        quality=quality,
        landmarks=observation.landmarks.points,
        rotation=rotation,
        _bgra_texture=texture,
    )
