"""An example subscriber that greets each person once per track. Use it as a template."""

from isoface_msgs.msg import Event, Identities, Identity
from rclpy.node import Node

from isoface_ros.runner import run_node

MAX_FACING_DEGREES = 25


class GreeterNode(Node):
    def __init__(self) -> None:
        super().__init__("isoface_greeter")
        self._greeted_ids: dict[str, str] = {}  # person_id by face_id
        self.create_subscription(Identities, "isoface/identities", self._on_identities, 1)
        self.create_subscription(Event, "isoface/events", self._on_event, 100)

    def _on_identities(self, message: Identities) -> None:
        for face in message.identities:
            if (
                face.status == Identity.KNOWN
                and self._greeted_ids.get(face.face_id) != face.person_id
            ):
                self._greeted_ids[face.face_id] = face.person_id
                direction = "facing me" if face.facing_deg < MAX_FACING_DEGREES else "looking away"
                self.get_logger().info(
                    f"Hello! {face.name} is {face.distance:.1f} m away, {direction}."
                )

    def _on_event(self, event: Event) -> None:
        if event.kind == Event.LOST and self._greeted_ids.pop(event.face_id, None) and event.name:
            self.get_logger().info(f"Goodbye, {event.name}.")


def main() -> None:
    run_node(GreeterNode)
