"""The wire format: UTF-8 JSON objects, followed by binary image payloads."""

import json

from isoface.errors import IsofaceError
from isoface.messages.serialization import VERSION, Message

MAX_MESSAGE_BYTES = 64 * 2**20  # twice the size of a raw 4K frame with alpha
MAX_PARTS = 101  # per command: the JSON and 100 images
MAX_JSON_BYTES = 64 * 2**10  # per request or frame header


def encode_message(message: Message) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode()


def decode_message(data: bytes) -> tuple[str, Message]:
    """Return the message type and the remaining fields."""
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or not isinstance(
        message_type := fields.pop("type", None), str
    ):
        raise IsofaceError(
            f'A message must be a JSON object, such as {{"version": {VERSION}, "type": "people"}}.'
        )
    if fields.pop("version", None) != VERSION:
        raise IsofaceError(
            f'Only message version {VERSION} is supported; send "version": {VERSION}.'
        )
    return message_type, fields


def check_size(byte_count: int, max_bytes: int = MAX_MESSAGE_BYTES) -> None:
    if byte_count > max_bytes:
        raise IsofaceError(
            f"A message of {byte_count:,} bytes is over the limit of {max_bytes:,}; reduce it."
        )
