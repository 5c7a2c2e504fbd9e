"""The ZeroMQ transport, for systems without ROS. An application needs only `Client`."""

from isoface.io.zmq.client import Client
from isoface.messages import RemoteFace, RemoteResult

__all__ = ["Client", "RemoteFace", "RemoteResult"]
