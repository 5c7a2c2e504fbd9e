from dataclasses import replace

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from isoface import Camera, IsofaceError, Settings
from isoface.media.camera_info import format_camera_info, read_camera_info
from support.lenses import LENSES, WEBCAM
from support.synthetic_faces import fast_settings

ROS_FILE = """\
image_width: 640
image_height: 480
camera_name: narrow_stereo
camera_matrix:
  rows: 3
  cols: 3
  data: [ 438.78367,    0.     ,  305.59336,
            0.     ,  437.30289,  243.73835,
            0.     ,    0.     ,    1.     ]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.361976, 0.110510, 1e-05, 0.000505, 0]
"""
OPENCV_FILE = "%YAML:1.0\n---\n" + ROS_FILE.replace(":\n", ": !!opencv-matrix\n  dt: d\n")


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("camera") / "kaméra 1.yaml"


@pytest.mark.parametrize(
    "content",
    [
        ROS_FILE.encode(),
        ROS_FILE.replace("\n", "\r\n").encode("utf-8-sig"),
        ROS_FILE.encode("utf-16"),
        OPENCV_FILE.encode(),
    ],
    ids=["ROS", "Windows", "UTF-16", "OpenCV"],
)
def test_reads_files_written_by_other_tools(file, content):
    file.write_bytes(content)
    distortion = (-0.361976, 0.110510, 1e-05, 0.000505, 0)
    expected = Camera(640, 480, 438.78367, 437.30289, 305.59336, 243.73835, distortion)
    assert read_camera_info(file) == expected


@fast_settings
@given(st.sampled_from(LENSES), st.floats(1, 1e5), st.floats(-10, 10), st.text())
def test_camera_info_round_trip(file, camera, fx, k1, name):
    camera = replace(camera, fx=fx, distortion=(k1, *camera.distortion[1:]))
    file.write_text(format_camera_info(camera, name))
    assert read_camera_info(file) == camera


def test_output_has_all_fields_required_by_ros():
    fields = yaml.safe_load(format_camera_info(WEBCAM, "front: left"))
    assert fields["camera_name"] == "front: left"
    assert fields["rectification_matrix"]["data"] == [1, 0, 0, 0, 1, 0, 0, 0, 1]
    projection = [560, 0, 326, 0, 0, 556, 233, 0, 0, 0, 1, 0]
    assert fields["projection_matrix"] == {"rows": 3, "cols": 4, "data": projection}


@pytest.mark.parametrize(
    ("old", "new", "expected_error"),
    [
        ("image_width", "width", "has no 'image_width'"),
        ("438.78367", "0", "uncalibrated"),
        ("438.78367", "438,78367", "9 numbers"),
        ("438.78367", ".nan", "not a ROS camera_info"),
        ("  rows: 1", "\trows: 1", "fix line 12"),
        ("plumb_bob", "fov", "not supported"),
        ("plumb_bob", "[a]", "not a ROS camera_info"),
        ("narrow_stereo", "[" * 5000, "YAML"),
        ("narrow_stereo", "x" * 100_000, "over 100 kB"),
        (ROS_FILE, "", "not a ROS camera_info"),
    ],
    ids=range(10),
)
def test_invalid_file_error_includes_path_and_cause(file, old, new, expected_error):
    file.write_text(ROS_FILE.replace(old, new))
    with pytest.raises(IsofaceError, match=expected_error) as exc_info:
        read_camera_info(file)
    assert str(file) in str(exc_info.value)


def test_camera_info_path_is_relative_to_config_file(tmp_path):
    (config := tmp_path / "robot.toml").write_text('camera_info = "front.yaml"')
    with pytest.raises(IsofaceError, match=f"{tmp_path}/front.yaml: No such file"):
        read_camera_info(Settings.load(config).camera_info)
