"""The Python names that release 0.1.0 documented, with their parameters, are still the API."""

import inspect
from importlib.util import find_spec
from pkgutil import resolve_name

import pytest

ENROLL_OPTIONS = "consent expires"
PARAMETERS = {
    "isoface:Recognizer": "settings reembed",
    "isoface:Recognizer.close": "",
    "isoface:Recognizer.process": "frame timestamp camera",
    "isoface:Recognizer.recognize": "track_id",
    "isoface:Recognizer.reset": "",
    "isoface:Recognizer.identify": "image camera",
    "isoface:Recognizer.template": "image",
    "isoface:Recognizer.compare": "one other",
    "isoface:Recognizer.verify": "one other",
    "isoface:Recognizer.enroll": f"name images {ENROLL_OPTIONS}",
    "isoface:Recognizer.enroll_track": f"name track_id {ENROLL_OPTIONS}",
    "isoface:Recognizer.guidance": "track_id",
    "isoface:Recognizer.people": "",
    "isoface:Recognizer.rename": "old new",
    "isoface:Recognizer.merge": "name into force",
    "isoface:Recognizer.forget": "name",
    "isoface:Recognizer.drop_learned": "name",
    "isoface:Recognizer.export_person": "name",
    "isoface:Recognizer.import_person": "export name merge force",
    "isoface:Recognizer.head": "name",
    "isoface:Camera": "width height fx fy cx cy distortion",
    "isoface:Camera.from_camera_info": "width height",
    "isoface:Face": "track_id box status name person_id confidence candidates reason yaw pitch "
    "roll position quality landmarks rotation",
    "isoface:Result": "frame_id timestamp faces events",
    "isoface:Event": "kind track_id timestamp name person_id",
    "isoface:Person": "person_id name enrolled_at consent expires samples has_learned",
    "isoface:EnrollReport": "person accepted refused coverage lookalike",
    "isoface:Guidance": "usable coverage hint",
    "isoface:Verdict": "same score threshold",
    "isoface:Template": "",
    "isoface.settings:Settings.load": "",
    "isoface.models:load_pack": "",
    "isoface.models:Pack.graph": "role",
    "isoface.backends:choose_backend": "name threads",
    "isoface.texture.correction:Corrector.correct": "",
    "isoface.io.web:Door": "",
    "isoface.io.web:Console.publish": "",
    "isoface.io.zmq:Client": "address keys timeout",
    "isoface.io.zmq:Client.result": "timeout",
    "isoface.io.zmq:Client.event": "timeout",
    "isoface.io.zmq:Client.events": "",
    "isoface.io.zmq:Client.send_frame": "frame timestamp",
    "isoface.io.zmq:Client.enroll": f"name images {ENROLL_OPTIONS}",
    "isoface.io.zmq:Client.enroll_track": f"name track_id {ENROLL_OPTIONS}",
    "isoface.io.zmq:Client.enroll_live": f"name on_progress track_id {ENROLL_OPTIONS}",
    "isoface.io.zmq:Client.recognize": "track_id",
    "isoface.io.zmq:Client.people": "",
    "isoface.io.zmq:Client.rename": "old new",
    "isoface.io.zmq:Client.merge": "name into",
    "isoface.io.zmq:Client.drop_learned": "name",
    "isoface.io.zmq:Client.forget": "name",
    "isoface.io.zmq:Client.export_person": "name",
    "isoface_export.dataset.reader:Dataset.maps": "",
    "isoface_export.dataset.mapper:Mapper.map": "image corrected",
}


@pytest.mark.parametrize("name", PARAMETERS)
def test_released_name_has_its_parameters_in_order(name):
    expected = PARAMETERS[name].split()
    actual = inspect.signature(resolve_name(name)).parameters
    assert [parameter for parameter in actual if parameter in expected] == expected


def test_released_script_module_exists():
    assert find_spec("isoface_calibration.study.nuisance")
