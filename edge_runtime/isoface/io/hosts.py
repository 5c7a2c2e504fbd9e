"""Classifies the host part of a network address."""

from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address


def parse_ip_address(host: str) -> IPv4Address | IPv6Address | None:
    """None if `host` is a name. An IPv6 address may be in brackets."""
    with suppress(ValueError):
        return ip_address(host.strip("[]"))
    return None


def is_loopback(host: str) -> bool:
    address = parse_ip_address(host)
    return address.is_loopback if address else host == "localhost"
