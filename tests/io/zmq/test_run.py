import signal
import subprocess
import sys
from datetime import datetime, timezone
from itertools import count
from pathlib import Path

import pytest

from isoface import IsofaceError
from isoface.io.zmq import Client


def test_person_lifecycle_through_run_command(carphone, socket_directory, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", socket_directory)
    command = [sys.executable, "-m", "isoface", "run", "--zmq", "--no-learn", "--landmarks"]
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    frame_indices = count()

    def send_frames(frame_count):
        for _ in range(frame_count):
            i, result = next(frame_indices), None
            while result is None or result.timestamp < i / 30 - 0.001:
                assert process.poll() is None
                client.send_frame(carphone[i % 120], i / 30)
                result = client.result(2)
        return result.faces[0]

    try:
        assert any("Serving ZeroMQ at ipc://" in line for line in process.stderr)
        assert Path(socket_directory, "isoface/zmq").stat().st_mode & 0o777 == 0o700
        with Client() as client:
            face = send_frames(10)
            assert (face.name, len(face.landmarks), face.texture) == (None, 468, None)
            with pytest.raises(ZeroDivisionError):
                client.enroll_live("Canceled", lambda *_: 1 / 0)
            expires = datetime(2200, 1, 1, tzinfo=timezone.utc)
            report = client.enroll_live(
                "Zoë", lambda *_: send_frames(10), seconds=1, expires=expires
            )
            assert client.people() == [report.person]
            assert report.person.expires == expires
            assert list(Path(socket_directory).rglob("*.db"))
            assert send_frames(10).name == "Zoë"
            assert (
                client.enroll_track("Zoë", face.track_id, consent="asked").person.consent == "asked"
            )
            client.rename("Zoë", "<b>李明")
            client.drop_learned("<b>李明")
            assert send_frames(3).name == "<b>李明"
            client.forget("<b>李明")
            assert send_frames(3).name is None
            with pytest.raises(IsofaceError, match="Zoë"):
                client.forget("Zoë")
            kinds = [client.event(20).kind for _ in range(2)]
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=30)[1]
            assert process.returncode == 130
            assert [*kinds, client.event(20).kind] == ["appeared", "recognized", "lost"]
    finally:
        process.kill()
        process.wait()
