"""The launch file's logic, on mocks: launch and launch_ros have no wheels."""

import ast
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from isoface_ros.parameters import FIELDS

LAUNCH_FILE = Path(__file__).parents[2] / "ros2_ws/src/isoface_ros/launch/isoface.launch.py"
IMPORTS = [
    node.module if isinstance(node, ast.ImportFrom) else alias.name
    for node in ast.walk(ast.parse(LAUNCH_FILE.read_text()))
    if isinstance(node, ast.Import | ast.ImportFrom)
    for alias in node.names
]


class FakeInclude:
    def __init__(self, arguments):
        self.launch_arguments = tuple(arguments.items())


@pytest.fixture
def launch_file(monkeypatch):
    for name in {name for name in IMPORTS if name.startswith("launch")}:
        monkeypatch.setitem(sys.modules, name, MagicMock())
    actions, utilities = sys.modules["launch.actions"], sys.modules["launch.utilities"]
    actions.IncludeLaunchDescription = FakeInclude
    actions.EmitEvent = actions.LogInfo = sys.modules["launch_ros.actions"].Node = SimpleNamespace
    sys.modules["launch.events.process"].ShutdownProcess = SimpleNamespace
    utilities.normalize_to_list_of_substitutions = str
    utilities.perform_substitutions = lambda _, name: name
    return runpy.run_path(str(LAUNCH_FILE))


def create_nodes(launch_file, inherited=None, **explicit):
    _include = FakeInclude(explicit)  # the launch file finds it on the call stack
    defaults = {name: default for name, (default, _) in launch_file["ARGUMENTS"].items()}
    configurations = defaults | dict.fromkeys(FIELDS, "") | (inherited or {}) | explicit
    actions = launch_file["_create_nodes"](SimpleNamespace(launch_configurations=configurations))
    return {action.executable: action for action in actions if hasattr(action, "executable")}


def test_imports_are_only_the_standard_library_and_ros():
    packages = {name.partition(".")[0] for name in IMPORTS}
    assert packages - sys.stdlib_module_names == {"ament_index_python", "launch", "launch_ros"}


def test_arguments_are_the_parameters_of_the_node(launch_file):
    assert sorted(launch_file["PARAMETERS"]) == sorted(FIELDS)
    scalars = {name for name in FIELDS if isinstance(FIELDS[name].default, bool | int | float)}
    assert set(launch_file["YAML_PARAMETERS"]) == scalars | {"commands"}


def test_config_is_used_only_when_passed_explicitly(launch_file):
    inherited = {"config": "navigation.yaml", "source": "0", "use_sim_time": "true"}
    (recognizer,) = create_nodes(launch_file, inherited).values()
    assert list(recognizer.parameters[-1]) == ["use_sim_time"]
    (recognizer,) = create_nodes(launch_file, config="isoface.toml").values()
    assert list(recognizer.parameters[-1]) == ["config"]


@pytest.mark.parametrize("executable", ["recognizer", "camera"])
def test_exit_stops_only_the_nodes_of_isoface(launch_file, executable):
    nodes = create_nodes(launch_file, source="0", greeter="true")
    is_stopped = nodes[executable].on_exit().event.process_matcher
    assert all(map(is_stopped, nodes.values()))
    assert not is_stopped(SimpleNamespace(executable="navigation"))


def test_respawn_restarts_the_recognizer_and_stops_nothing(launch_file):
    recognizer = create_nodes(launch_file, respawn="true")["recognizer"]
    assert (recognizer.respawn, recognizer.on_exit) == (True, None)
