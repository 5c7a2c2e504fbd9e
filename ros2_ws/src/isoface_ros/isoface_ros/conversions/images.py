"""Converts arrays to image messages without cv_bridge, and resolves the camera topics."""

from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from isoface.utils.array_types import ImageArray

COMPRESSED_SUFFIX = "/compressed"


def to_image_message(image: ImageArray, header: Header, encoding: str = "bgr8") -> Image:
    height, width = image.shape[:2]
    message = Image(
        header=header, height=height, width=width, encoding=encoding, step=image.nbytes // height
    )
    message.data.frombytes(image.ravel().view("B").data)  # assigning checks each byte in Python
    return message


def resolve_camera_topics(node: Node) -> tuple[str, str]:
    """The image and CameraInfo topics. Unless remapped, the latter is a sibling of the former."""
    image_topic, info_topic = map(node.resolve_topic_name, ("image", "camera_info"))
    if info_topic == node.resolve_topic_name("camera_info", only_expand=True):
        info_topic = f"{image_topic.removesuffix(COMPRESSED_SUFFIX).rpartition('/')[0]}/camera_info"
    return image_topic, info_topic
