"""The identity, TF, marker and image topics."""

import math

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image, RegionOfInterest
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from isoface.cli.demo_assets import PANEL_WIDTH, DemoScene
from isoface.media.images import load_image
from isoface.media.raw_frames import decode_image_message
from support.frames import compose_frame


def get_axes(transform):
    """The child frame's x, y and z axes in its parent."""
    q = transform.rotation
    return Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix().T


def get_face_transforms(client, frame):
    received = client.collect_messages(TFMessage, "/tf")
    client.process_until(frame, lambda: len(received) > 5)
    client.destroy_subscriptions()
    return received[-1].transforms


def test_real_video_identifies_only_the_enrolled_person(client):
    with DemoScene() as scene:
        frames = [frame.image for frame in scene]
    person = client.enroll_image("Zoë O'Neil", frames[0])
    faces = [face for frame in frames[20:] for face in client.process_frame(frame)]
    enrolled_faces = [face for face in faces if face.box.x_offset < PANEL_WIDTH]
    unknown_faces = [face for face in faces if face.box.x_offset >= PANEL_WIDTH]
    identified = [face for face in enrolled_faces if face.status == face.KNOWN]
    assert len(identified) >= 95
    assert {(face.name, face.person_id) for face in identified} == {
        ("Zoë O'Neil", person.person_id)
    }
    assert all(face.confidence > 0.5 and 0 < face.quality <= 1 for face in identified)
    assert {(face.name, face.person_id) for face in unknown_faces} == {("", "")}
    assert unknown_faces[-1].status == "unknown"
    events = [(e.kind, e.name) for e in client.events if e.face_id == enrolled_faces[0].face_id]
    assert events == [("appeared", ""), ("recognized", "Zoë O'Neil")]


def test_tf_axes_of_frontal_and_rolled_face(client, portrait):
    face, gaze = get_face_transforms(client, compose_frame((portrait, 320, 240, 150)))
    (identity,) = client.identities[-1].identities
    assert (face.header.frame_id, face.child_frame_id) == (
        "head_optical",
        f"face_{identity.face_id}",
    )
    assert (gaze.header.frame_id, gaze.child_frame_id) == (
        face.child_frame_id,
        f"gaze_{identity.face_id}",
    )
    forward, left, up = get_axes(face.transform)
    toward_camera, image_right, image_up = (0, 0, -1), (1, 0, 0), (0, -1, 0)
    assert min(forward @ toward_camera, left @ image_right, up @ image_up) > 0.95
    assert identity.facing_deg < 18
    np.testing.assert_allclose(
        get_axes(gaze.transform) @ get_axes(face.transform), [-left, -up, forward], atol=1e-6
    )

    client.change_state("deactivate", "activate")
    rolled, _ = get_face_transforms(client, compose_frame((portrait, 320, 240, 150, 25)))
    rotation = Rotation.from_matrix(get_axes(rolled.transform).T @ get_axes(face.transform))
    np.testing.assert_allclose(rotation.as_rotvec(degrees=True), (0, 0, 25), atol=5)


@pytest.mark.parametrize(("pose", "axis"), [("+0+45", 0), ("+60+0", 1)])
def test_tf_direction_matches_labeled_head_pose(activate_node, data_dir, pose, axis):
    """Pointing'04 labels tilt, then pan: positive is up, and image-left."""
    # The set was captured from 2 m, with a long focal length.
    client = activate_node(field_of_view=12)
    image_path = min((data_dir / "pointing04").rglob(f"person*[0-9]{pose}.jpg"))
    face, _ = get_face_transforms(client, load_image(image_path))
    forward = get_axes(face.transform)[0]
    assert 20 < -math.degrees(math.asin(forward[axis])) < 65
    assert abs(forward[1 - axis]) < 0.3
    assert 20 < client.identities[-1].identities[0].facing_deg < 65


def test_camera_info_determines_face_position(client, eileen):
    info_publisher = client.node.create_publisher(CameraInfo, "/head/camera_info", 1)

    def get_position(focal, width=640, height=480, **fields):
        """The face position, after the new CameraInfo has taken effect."""
        k = [focal, 0.0, width / 2, 0.0, focal, height / 2, 0.0, 0.0, 1.0]
        info, before = (
            CameraInfo(width=width, height=height, k=k, **fields),
            client.process_frame(eileen)[0],
        )
        client.wait_until(
            lambda: abs(client.process_frame(eileen)[0].distance / before.distance - 1) > 0.2,
            lambda: info_publisher.publish(info),
        )
        return client.process_frame(eileen)[0].pose.position

    client.get_labels(eileen)
    uncalibrated = client.process_frame(eileen)[0].pose.position
    # 150 pixels are a face of about 18 cm, at a focal length of 502.
    assert 0.4 < uncalibrated.z < 0.8
    assert get_position(1004.0).z == pytest.approx(2 * uncalibrated.z, rel=0.05)
    assert get_position(0.0).z == pytest.approx(uncalibrated.z, rel=0.05)  # uncalibrated
    # 2×2 binning.
    assert get_position(2008.0, 1280, 960).z == pytest.approx(2 * uncalibrated.z, rel=0.05)
    assert get_position(math.nan).z == pytest.approx(uncalibrated.z, rel=0.05)
    roi = RegionOfInterest(x_offset=0, y_offset=120, width=640, height=480)
    cropped = get_position(1004.0, 1280, 720, roi=roi)
    assert cropped.x / cropped.z == pytest.approx(-320 / 1004, abs=0.02)
    client.node.destroy_publisher(info_publisher)


def test_markers_debug_image_and_texture(client, eileen):
    client.enroll_image("Eileen", eileen)
    client.get_labels(eileen)
    markers = client.collect_messages(MarkerArray, "/isoface/markers")
    debug_images = client.collect_messages(Image, "/isoface/debug_image")
    textures = client.collect_messages(Image, "/isoface/texture")
    client.process_until(eileen, lambda: markers and debug_images and textures)
    delete_marker, *shapes = markers[-1].markers
    assert delete_marker.action == Marker.DELETEALL
    assert [shape.text for shape in shapes if shape.text] == ["Eileen"]
    assert shapes[0].pose.position.z == pytest.approx(
        client.process_frame(eileen)[0].distance, rel=0.05
    )
    changed_fraction = (
        cv2.absdiff(decode_image_message(debug_images[-1]), eileen).any(axis=2).mean()
    )
    assert 0.01 < changed_fraction < 0.2
    texture = textures[-1]
    assert (texture.encoding, texture.header.frame_id) == ("rgba8", "head_optical")
    rgba = np.reshape(texture.data, (texture.height, texture.width, 4))
    red, _, blue, _ = rgba[rgba[..., 3] > 128].mean(axis=0)
    assert red > blue + 20  # skin

    client.change_state("deactivate")
    client.wait_until(lambda: len(markers[-1].markers) == 1)
