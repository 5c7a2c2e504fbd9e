import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

from isoface import Camera, IsofaceError
from isoface.media.camera_info import format_camera_info
from isoface.media.sources import open_source
from support.lenses import WEBCAM, make_camera_matrix

rosbag1, rosbag2, typesys = (
    pytest.importorskip(f"rosbags.{name}") for name in ("rosbag1", "rosbag2", "typesys")
)

START_TIME = 1_700_000_000
IMAGE = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)


def make_raw(image=IMAGE, **overrides):
    """rgb8, with padded rows."""
    rows = np.pad(image[..., ::-1].reshape(len(image), -1), ((0, 0), (0, 5)))
    size = {"height": image.shape[0], "width": image.shape[1], "step": rows.shape[1]}
    return "Image", size | {"encoding": "rgb8", "is_bigendian": 0, "data": rows.ravel()} | overrides


def make_compressed(image=IMAGE):
    return "CompressedImage", {"format": "png", "data": cv2.imencode(".png", image)[1].ravel()}


def make_info(camera=WEBCAM, **overrides):
    fields = {"height": camera.height, "width": camera.width, "binning_x": 0, "binning_y": 0}
    fields |= {"distortion_model": "plumb_bob", "d": np.array(camera.distortion, float)}
    p = np.array([400.0, 0, 300, 0, 0, 410, 200, 0, 0, 0, 1, 0])
    fields |= {"k": make_camera_matrix(camera).ravel(), "r": np.eye(3).ravel(), "p": p}
    return "CameraInfo", fields | overrides


def write_bag(path, messages, *, storage="SQLITE3", compression=None, stamped=True):
    """Write `messages`, (topic, (type, fields)), at 25 Hz, recorded 3 s after the header stamp."""
    is_ros1 = path.suffix == ".bag"
    store = typesys.get_typestore(typesys.Stores["ROS1_NOETIC" if is_ros1 else "ROS2_HUMBLE"])
    types, connections = store.types, {}
    if is_ros1:
        writer = rosbag1.Writer(path)
    else:
        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        for index, (topic, (kind, fields)) in enumerate(messages):
            message_type, nanoseconds = (
                f"sensor_msgs/msg/{kind}",
                START_TIME * 10**9 + index * 40_000_000,
            )
            stamp = types["builtin_interfaces/msg/Time"](*divmod(nanoseconds * stamped, 10**9))
            header = types["std_msgs/msg/Header"](*[index] * is_ros1, stamp, "camera")
            if kind == "CameraInfo":
                fields = {k.upper() if is_ros1 and len(k) == 1 else k: fields[k] for k in fields}
                roi = fields.get("roi", (0, 0, 0, 0))
                fields["roi"] = types["sensor_msgs/msg/RegionOfInterest"](*roi, False)
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message_type, typestore=store)
            serialize = store.serialize_ros1 if is_ros1 else store.serialize_cdr
            data = serialize(types[message_type](header, **fields), message_type)
            writer.write(connections[topic], nanoseconds + 3 * 10**9, data)
    return path


def read_bag(path, **options):
    with open_source(path, **options) as source:
        return [(*frame, source.camera) for frame in source]


@pytest.mark.parametrize(
    ("name", "options", "file_pattern"),
    [
        ("ros1.bag", {}, None),
        ("ros2", {}, None),
        ("ros2", {}, "*.db3"),
        ("ros2", {"storage": "MCAP"}, None),
        ("ros2", {"storage": "MCAP"}, "*.mcap"),
        ("ros2", {"compression": "FILE"}, None),
        ("ros2", {"compression": "MESSAGE"}, None),
    ],
)
@pytest.mark.parametrize(
    "frame", [("/front/image", make_raw()), ("/front/image/compressed", make_compressed())]
)
def test_all_formats_yield_images_timestamps_and_camera(
    tmp_path, name, options, file_pattern, frame
):
    unrelated_info = "/back/camera_info", make_info(k=np.ones(9))
    bag = write_bag(
        tmp_path / name,
        [frame, unrelated_info, ("/front/camera_info", make_info()), frame],
        **options,
    )
    images, timestamps, cameras = zip(
        *read_bag(next(bag.glob(file_pattern)) if file_pattern else bag), strict=True
    )
    np.testing.assert_array_equal(images, [IMAGE] * 2)
    assert timestamps == pytest.approx((START_TIME, START_TIME + 0.12), abs=1e-5)
    assert cameras == (WEBCAM, WEBCAM)


def test_bag_without_type_definitions_is_read_as_humble(tmp_path):
    bag = write_bag(tmp_path / "bag", [("/image", make_raw())])
    with closing(sqlite3.connect(next(bag.glob("*.db3")))) as database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version=3")
    np.testing.assert_array_equal(read_bag(bag)[0][0], IMAGE)


def test_image_topics_are_listed_and_selectable(tmp_path):
    bag = write_bag(tmp_path / "bag", [("/left", make_raw()), ("/right", make_compressed(~IMAGE))])
    for topic in None, "/middle":
        with pytest.raises(IsofaceError, match="--topic to one of /left, /right"):
            read_bag(bag, topic=topic)
    np.testing.assert_array_equal(read_bag(bag, topic="right")[0][0], ~IMAGE)
    with pytest.raises(IsofaceError, match="has no images"):
        read_bag(write_bag(tmp_path / "no_images", [("/camera_info", make_info())]))


def test_camera_is_updated_by_each_camera_info(tmp_path, caplog):
    infos = [
        make_info(k=np.zeros(9)),
        make_info(),
        make_info(distortion_model="fov"),
        make_info(width=0),
    ]
    messages = [m for info in infos for m in [("/camera_info", info), ("/image", make_raw())]]
    cameras = [camera for *_, camera in read_bag(write_bag(tmp_path / "bag", messages))]
    assert cameras == [None, WEBCAM, None, None]
    assert caplog.text.count("Ignoring the CameraInfo") == 1


@pytest.mark.parametrize("model", ["plumb_bob", "equidistant"])
def test_rectified_images_use_projection_matrix(tmp_path, model):
    info = make_info(distortion_model=model)
    bag = write_bag(tmp_path / "bag", [("/image_rect_color", make_raw()), ("/camera_info", info)])
    assert read_bag(bag)[0][2] == Camera(640, 480, 400, 410, 300, 200)


def test_sensor_roi_shifts_principal_point(tmp_path):
    messages = [("/image", make_raw()), ("/camera_info", make_info(roi=(100, 50, 200, 300)))]
    camera = read_bag(write_bag(tmp_path / "bag", messages))[0][2]
    assert camera == Camera(300, 200, 560, 556, 226, 183, WEBCAM.distortion)


def test_zero_header_stamp_falls_back_to_record_time(tmp_path):
    bag = write_bag(tmp_path / "bag", [("/image", make_raw())] * 2, stamped=False)
    assert [time - START_TIME for _, time, _ in read_bag(bag)] == pytest.approx([3, 3.04], abs=1e-5)


def test_invalid_frames_are_skipped_and_counted(tmp_path, caplog):
    valid, invalid = ("/image", make_raw()), ("/image", make_raw(step=3))
    assert len(read_bag(write_bag(tmp_path / "some", [invalid, valid, invalid]))) == 1
    assert "Skipped 2 of the 3 frames" in caplog.text
    with pytest.raises(IsofaceError, match=r"No frame of /depth.*32FC1"):
        read_bag(write_bag(tmp_path / "none", [("/depth", make_raw(encoding="32FC1"))]))


@pytest.mark.parametrize("retained_fraction", [0, 0.5])
@pytest.mark.parametrize("suffix", [".bag", ".db3", ".mcap"])
def test_truncated_bag_error_includes_path(tmp_path, suffix, retained_fraction):
    storage = "MCAP" if suffix == ".mcap" else "SQLITE3"
    name = "truncated.bag" if suffix == ".bag" else "truncated"
    bag = write_bag(tmp_path / name, [("/image", make_raw())] * 50, storage=storage)
    file = next(tmp_path.rglob(f"*{suffix}"))
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * retained_fraction)])
    with pytest.raises(IsofaceError, match=f"Cannot read the bag {bag}"):
        read_bag(bag)


def test_missing_rosbags_error_suggests_extra(tmp_path, monkeypatch):
    bag = write_bag(tmp_path / "a.bag", [("/image", make_raw())])
    monkeypatch.setitem(sys.modules, "rosbags.highlevel", None)
    with pytest.raises(IsofaceError, match=r"isoface\[rosbag\]"):
        read_bag(bag)


def test_person_enrolled_from_bag_is_identified_and_localized(isoface, carphone):
    near, far = (Camera(176, 144, f, f, 88, 72) for f in (200, 400))
    frames = [("/image", make_raw(cv2.resize(f, None, fx=2, fy=2))) for f in carphone[:60:2]]
    write_bag(
        Path("recording"), [("/camera_info", make_info(near)), ("/depth", make_raw()), *frames]
    )
    assert isoface("enroll", "Carl", "--source", "recording", "--topic", "/image").status == 0
    command = "run", "recording", "--topic", "/image", "--seconds", 0.5
    assert isoface(*command).out.split()[0].startswith("0.0")
    Path("far.yaml").write_text(format_camera_info(far, "far"))
    from_bag, overridden = (
        isoface(*command, "--json", *options).messages[-2]
        for options in ([], ["--camera-info", "far.yaml"])
    )
    assert from_bag["timestamp"] == pytest.approx(START_TIME + 0.56, abs=1e-3)
    assert from_bag["faces"][0]["name"] == "Carl"
    distances = [
        np.linalg.norm(result["faces"][0]["position"]) for result in (from_bag, overridden)
    ]
    assert distances[1] / distances[0] == pytest.approx(2, rel=0.03)
