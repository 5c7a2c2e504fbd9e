"""The node's parameters: all library settings, and the ROS-specific options."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from isoface import IsofaceError
from isoface.settings import Settings, get_default_gallery_path
from isoface.utils.validation import ValidatedModel


def _empty_to_none(value: object) -> object:
    """ROS parameters have no null."""
    return None if value == "" else value


class Options(ValidatedModel):
    config: str = Field(default="", description="A TOML file of settings; parameters override it.")
    autostart: bool = Field(
        default=True, description="Configure and activate at startup, without a lifecycle manager."
    )
    image_compressed: bool = Field(
        default=False, description="Subscribe to the image topic's /compressed."
    )
    reliability: Literal["best_effort", "reliable"] = Field(
        default="best_effort",
        description="best_effort matches every camera. reliable loses no frame in transit, "
        "and matches only reliable cameras.",
    )
    processing_rate: float = Field(
        default=0.0,
        ge=0,
        allow_inf_nan=False,
        description="Maximum frames per second to process; 0 is all. Lowering it saves CPU time.",
    )
    camera_timeout: float = Field(
        default=2.0,
        gt=0,
        allow_inf_nan=False,
        description="Seconds without a usable frame after which every face is lost.",
    )
    commands: Annotated[bool | None, BeforeValidator(_empty_to_none)] = Field(
        default=None,
        description="Whether the services and the action may list or change the gallery. Unset, "
        "they may only where discovery is confined to this machine or SROS 2 is enforced.",
    )
    web: bool = Field(default=False, description="Serve the console and the HTTP API.")
    web_address: str = Field(
        default="",
        coerce_numbers_to_str=True,
        description="The console's [HOST:]PORT; by default 127.0.0.1:8750.",
    )
    web_certificate: str = Field(
        default="", description="A PEM file with its key, for a console on the network."
    )
    web_token_file: str = Field(
        default="", description="A file that persists the console's token across restarts."
    )
    ros4hri: bool = Field(
        default=True, description="Publish the ROS4HRI topics, where hri_msgs is installed."
    )
    deterministic_ids: bool = Field(
        default=False, description="Face ids are f00000, f00001 and so on, in every run."
    )
    image_scale: float = Field(
        default=1.0,
        ge=0.01,
        le=1,
        description="Detect faces as if the image were scaled by this factor: it divides min_face.",
    )
    confidence_threshold: float = Field(
        default=0.0,
        ge=0,
        le=1,
        description="The minimum confidence at which a known face becomes a ROS4HRI match.",
    )


FIELDS = {**Options.model_fields, **Settings.model_fields}
GALLERY_DESCRIPTION = "The gallery file; by default the one that `isoface enroll` writes."


class NodeParameters:
    """Declares all parameters. An unset one defaults to its ISOFACE_* variable or `config`."""

    def __init__(self, node: Node) -> None:
        self.is_locked = False
        overrides = node._parameter_overrides  # rclpy has no public API for undeclared ones
        self._explicit_values = _get_values(overrides.values())
        for name in overrides.keys() - FIELDS.keys() - {"use_sim_time"}:
            node.get_logger().warning(f"Ignoring '{name}', which is not a parameter of isoface.")
        options, settings = self.read_config()
        for name, value in (options.model_dump() | settings.model_dump(mode="json")).items():
            description = (
                GALLERY_DESCRIPTION if name == "gallery" else FIELDS[name].description or ""
            )
            # Pydantic validates the types, so 70 is accepted for 70.0, and a list for a string.
            descriptor = ParameterDescriptor(description=description, dynamic_typing=True)
            node.declare_parameter(name, "" if value is None else value, descriptor)
        node.add_on_set_parameters_callback(self._on_set_parameters)

    def read_config(self, **changes: Any) -> tuple[Options, Settings]:
        values = self._explicit_values | changes
        options = Options(
            **{name: values.pop(name) for name in values.keys() & Options.model_fields}
        )
        settings = Settings.load(Path(options.config) if options.config else None, **values)
        gallery = settings.gallery or get_default_gallery_path()
        return options, settings.model_copy(update={"gallery": gallery})

    def _on_set_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            if changes := _get_values(parameters):
                if self.is_locked:
                    raise IsofaceError(
                        "Parameters are read when the node is configured; "
                        "deactivate it and clean it up first."
                    )
                self.read_config(**changes)
                self._explicit_values |= changes
        except IsofaceError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)


def _get_values(parameters: Iterable[Parameter]) -> dict[str, Any]:
    return {parameter.name: parameter.value for parameter in parameters if parameter.name in FIELDS}
