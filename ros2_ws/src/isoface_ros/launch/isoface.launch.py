"""ros2 launch isoface_ros isoface.launch.py image:=TOPIC, or source:=0 with no camera driver.

`ros2 launch` may run on another Python than the nodes, so this imports only the standard library
and ROS. A test compares its parameter names with the node's.
"""

import inspect
import os
from pathlib import Path
from typing import Any

from ament_index_python import get_package_share_path
from launch.actions import (
    DeclareLaunchArgument,
    EmitEvent,
    GroupAction,
    IncludeLaunchDescription,
    LogInfo,
    OpaqueFunction,
)
from launch.events.process import ShutdownProcess
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription
from launch.substitutions import LaunchConfiguration
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

ARGUMENTS = {
    "image": ("image", "The camera's topic. One that ends in /compressed is a CompressedImage."),
    "camera_info_topic": ("", "The CameraInfo topic; by default, a sibling of image."),
    "source": ("", "Also publish this camera index, video file or URL on the image topic."),
    "greeter": ("false", "Also start the example that greets people."),
    "respawn": ("false", "Restart the recognizer when it exits."),
    "namespace": ("", "The nodes' namespace."),
    "use_sim_time": ("", "Take the time from /clock, as with a simulator or a bag."),
    "params_file": ("", "A YAML file of ROS parameters; arguments override it."),
}
STRING_PARAMETERS = (
    *("backend", "camera_info", "config", "gallery", "models", "pack", "reliability"),
    *("shape_model", "streams", "web_address", "web_certificate", "web_token_file"),
)
YAML_PARAMETERS = (
    *("autostart", "camera_timeout", "commands", "confidence_threshold", "detect_interval"),
    *("deterministic_ids", "false_naming_rate", "field_of_view", "image_compressed"),
    *("image_scale", "learn", "max_faces", "min_face", "on_request", "processing_rate"),
    *("ros4hri", "threads", "track_timeout", "web"),
)
PARAMETERS = (*STRING_PARAMETERS, *YAML_PARAMETERS)
# An included file sees all of its parent's arguments, which may use these names differently.
NOT_INHERITED = ("autostart", "backend", "commands", "config", "models", "source", "web")
PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
RESPAWN_DELAY_SECONDS = 2.0


def _get_environment() -> dict[str, str]:
    """A robot's own DDS profile takes precedence, and so does Humble's ROS_LOCALHOST_ONLY."""
    if any(map(os.environ.get, PROFILE_VARIABLES)) or os.environ.get("ROS_LOCALHOST_ONLY") == "1":
        return {}
    return {PROFILE_VARIABLES[0]: str(get_package_share_path("isoface_ros") / "config/fastdds.xml")}


def _find_explicit_arguments(context: LaunchContext) -> set[str]:
    """The names that the command line, or the action that includes this file, passes to it.

    launch has no API for that. It visits actions recursively, so the include is on the stack.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        for value in list(frame.f_locals.values()):
            if isinstance(value, IncludeLaunchDescription):
                return {
                    perform_substitutions(context, normalize_to_list_of_substitutions(name))
                    for name, _ in value.launch_arguments
                }
    return set()


def _create_nodes(context: LaunchContext) -> list[Any]:
    arguments, explicit = dict(context.launch_configurations), _find_explicit_arguments(context)
    ignored = [name for name in NOT_INHERITED if arguments[name] and name not in explicit]
    arguments |= dict.fromkeys(ignored, "")

    def get_values(*names: str) -> dict[str, ParameterValue]:
        # Without a type, a path or a camera index would be read as YAML.
        strings = {"source", *STRING_PARAMETERS}
        return {
            name: ParameterValue(
                LaunchConfiguration(name), value_type=str if name in strings else None
            )
            for name in names
            if arguments[name]
        }

    def is_enabled(name: str) -> bool:
        return arguments[name].lower() in ("true", "1")

    nodes: list[Node] = []

    def add_node(executable: str, **options: Any) -> None:
        remappings = [
            ("image", arguments["image"]),
            ("camera_info", arguments["camera_info_topic"] or "camera_info"),
        ]
        nodes.append(
            Node(
                package="isoface_ros",
                executable=executable,
                namespace=arguments["namespace"],
                output="screen",
                additional_env=_get_environment(),
                remappings=remappings,
                **options,
            )
        )

    def stop_own_nodes(*_: object) -> EmitEvent:
        """The rest of a robot's launch continues, and a launch of this file alone ends."""
        return EmitEvent(event=ShutdownProcess(process_matcher=lambda action: action in nodes))

    files = [arguments["params_file"]] if arguments["params_file"] else []
    # launch_ros would only warn, and raising ends the launch.
    if files and not Path(files[0]).is_file():
        return [LogInfo(msg=f"isoface is not started: there is no params_file {files[0]}.")]
    add_node(
        "recognizer",
        parameters=[*files, get_values("use_sim_time", *PARAMETERS)],
        respawn=is_enabled("respawn"),
        respawn_delay=RESPAWN_DELAY_SECONDS,
        on_exit=None if is_enabled("respawn") else stop_own_nodes,
    )
    if arguments["source"]:
        parameters = [*files, get_values("use_sim_time", "source", "camera_info")]
        add_node("camera", parameters=parameters, on_exit=stop_own_nodes)
    if is_enabled("greeter"):
        add_node("greeter")
    messages = [
        LogInfo(msg=f"isoface ignores the parent's argument '{name}'; pass it to the include.")
        for name in ignored
    ]
    return [*messages, *nodes]


def generate_launch_description() -> LaunchDescription:
    arguments = ARGUMENTS | {
        name: ("", f"See 'ros2 param describe /isoface {name}'.") for name in PARAMETERS
    }
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in arguments.items()
    ]
    # The group is a scope, so that these defaults do not become the parent's.
    return LaunchDescription([GroupAction([*declarations, OpaqueFunction(function=_create_nodes)])])
