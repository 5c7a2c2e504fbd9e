"""The import probe, on a fake onnxruntime. tests/arm has the real abort, under emulation."""

import subprocess
import sys

import pytest

from isoface import IsofaceError, Recognizer
from isoface.models import onnx_runtime

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the probe runs only on Linux")


@pytest.fixture
def cpu_directory(tmp_path, monkeypatch):
    """Makes this machine an ARM board with eight cores."""
    for name in ("online", "present"):
        (tmp_path / name).write_text("0-7\n")
    monkeypatch.setattr(onnx_runtime, "CPU_DIRECTORY", tmp_path)
    monkeypatch.setattr(onnx_runtime, "get_cache_directory", lambda: tmp_path)
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    onnx_runtime.import_onnxruntime.cache_clear()
    onnx_runtime.check_onnxruntime.cache_clear()
    yield tmp_path
    onnx_runtime.check_onnxruntime.cache_clear()


def install_crashing_onnxruntime(directory, monkeypatch):
    (directory / "onnxruntime.py").write_text("import os; os.kill(os.getpid(), 9)")
    monkeypatch.syspath_prepend(directory)


@pytest.mark.parametrize(
    ("online", "message"),
    [("0-3", "only CPU cores 0-3 of 0-7 are online.*nvpmodel"), ("0-7", "on this processor")],
)
def test_crash_raises_error_with_cause_and_hint(cpu_directory, monkeypatch, online, message):
    (cpu_directory / "online").write_text(online)
    install_crashing_onnxruntime(cpu_directory, monkeypatch)
    with pytest.raises(IsofaceError, match=f"{message}.*onnxruntime>=1.27"):
        Recognizer()


def test_passed_probe_is_repeated_only_after_the_online_cores_change(cpu_directory, monkeypatch):
    commands, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda *a, **k: commands.append(a) or run(*a, **k))
    for online, expected_count in (("0-7", 1), ("0-7", 1), ("0-3", 2)):
        (cpu_directory / "online").write_text(online)
        onnx_runtime.check_onnxruntime.cache_clear()
        onnx_runtime.check_onnxruntime()
        assert len(commands) == expected_count
