import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import Request, urlopen

import pytest
from rcl_interfaces.msg import Log

STARTUP_PATTERN = r"is at (\S+:(\d+))/ .* is in (\S+)"


def test_console_follows_node_lifecycle(activate_node, shared_client, node_process, eileen):
    log_messages = shared_client.collect_messages(Log, "/rosout")
    client = activate_node(web=True, web_address=0)
    origin, port, token_file = re.findall(STARTUP_PATTERN, node_process.log)[-1]
    token = Path(token_file).read_text().strip()
    assert token not in node_process.log

    def request_json(path, body=None):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        request = Request(f"{origin}/api/{path}", body and json.dumps(body).encode(), headers)
        with urlopen(request, timeout=40) as response:
            return json.loads(response.read() or "null")

    assert client.get_labels(eileen) == ["unknown"]
    with ThreadPoolExecutor(1) as pool:
        view = pool.submit(request_json, "view")
        client.process_until(eileen, view.done)
    (face,) = view.result()["result"]["faces"]
    request_json("enrollments/track", {"name": "Eileen", "track_id": face["track_id"]})
    assert client.get_labels(eileen) == client.list_people() == ["Eileen"]
    assert request_json("health")["source"] == "/head/image_raw"

    assert client.change_state("deactivate")
    assert [event["kind"] for event in request_json("events")["events"]][-2:] == [
        "recognized",
        "lost",
    ]
    client.wait_until(lambda: any("Subscribed to" in line.msg for line in log_messages))
    assert not any(token in line.msg for line in log_messages)
    assert client.change_state("cleanup")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(port)))
