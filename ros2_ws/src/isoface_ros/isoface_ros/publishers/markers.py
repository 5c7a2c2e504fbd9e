"""RViz markers for each face: a head, an arrow along its forward axis, and a label."""

from geometry_msgs.msg import Vector3
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from isoface.media.overlay import STATUS_COLORS
from isoface_ros.conversions.frame_output import FrameOutput
from isoface_ros.conversions.poses import to_pose_message

MARKER_SHAPES = {  # sizes in meters
    "head": (Marker.SPHERE, Vector3(x=0.1, y=0.15, z=0.21)),
    "direction": (Marker.ARROW, Vector3(x=0.25, y=0.015, z=0.015)),
    "name": (Marker.TEXT_VIEW_FACING, Vector3(z=0.07)),
}
LABEL_OFFSET_METERS = 0.18


def to_marker_array(output: FrameOutput) -> MarkerArray:
    markers = [Marker(header=output.header, action=Marker.DELETEALL)]
    for index, face in enumerate(output.faces.values()):
        blue, green, red = (value / 255 for value in STATUS_COLORS[face.status])
        for part, (marker_type, scale) in MARKER_SHAPES.items():
            marker = Marker(header=output.header, ns=part, id=index, type=marker_type, scale=scale)
            marker.pose = to_pose_message(face)
            marker.color = ColorRGBA(r=red, g=green, b=blue, a=1.0)
            marker.lifetime.sec = 2  # expires if the node crashes
            if part == "name":
                marker.text = face.name or face.status
                marker.pose.position.y -= LABEL_OFFSET_METERS
            markers.append(marker)
    return MarkerArray(markers=markers)
