"""Infers from environment variables whether other machines can access the ROS domain."""

from collections.abc import Mapping

LOOPBACK_PEERS = {"", "localhost", "127.0.0.1", "::1"}


def is_domain_restricted(environment: Mapping[str, str]) -> bool:
    security = (environment.get(f"ROS_SECURITY_{name}") for name in ("ENABLE", "STRATEGY"))
    return tuple(security) == ("true", "Enforce") or _is_discovery_local(environment)


def _is_discovery_local(environment: Mapping[str, str]) -> bool:
    """Skips variables that ROS_DISTRO ignores. Distribution names sort in release order."""
    distribution = environment.get("ROS_DISTRO", "")
    peers = environment.get("ROS_STATIC_PEERS", "").split(";")
    if environment.get("ROS_DISCOVERY_SERVER") or not LOOPBACK_PEERS.issuperset(peers):
        return False
    if environment.get("ROS_LOCALHOST_ONLY") == "1" and distribution <= "jazzy":
        return True
    discovery_range = environment.get("ROS_AUTOMATIC_DISCOVERY_RANGE")
    return discovery_range in ("LOCALHOST", "OFF") and distribution != "humble"
