"""Runs on the host, and starts the aarch64 Python of install.sh. `make test-arm` runs it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from isoface import Recognizer
from isoface.backends.onnx_runner import OnnxRunner
from isoface.media.images import save_image
from isoface.models import load_pack
from isoface.recognition.embedder import l2_normalize

ARM_DIRECTORY = Path(os.environ.get("ARM_VENV", ".venv-arm")).absolute()

EMBED_PROGRAM = """
import platform, sys
import numpy as np
from isoface.backends import choose_backend
from isoface.backends.onnx_runner import OnnxRunner
from isoface.models import load_pack

assert platform.machine() == "aarch64"
pack, inputs = load_pack("standard"), {"image": np.load(sys.argv[1])}
runners = OnnxRunner(pack.graph("embedder"), 1), choose_backend("cpu", 1).open(pack, "embedder")
np.save(sys.argv[2], [runner.run(inputs)["embedding"] for runner in runners])
"""


def run_emulated(*arguments, **variables):
    command = [ARM_DIRECTORY / "python", *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def run_isoface(*arguments):
    process = run_emulated("-m", "isoface", *arguments, "--json")
    assert process.returncode == 0, process.stderr
    return [json.loads(line) for line in process.stdout.splitlines()]


def test_demo_identifies_only_the_enrolled_person(tmp_path):
    summary = run_isoface("demo", "--out", tmp_path)[-1]
    print(summary)
    assert (summary["ok"], summary["pack"]) == (True, "standard")


def test_embeddings_agree_with_the_host(astronaut, hopper, carphone, tmp_path):
    with Recognizer(backend="cpu") as recognizer:
        templates = map(recognizer.template, [astronaut, hopper, *carphone[::30]])
        crops = np.stack([template.probe.best.crop for template in templates])
    np.save(input_path := tmp_path / "crops.npy", crops)
    process = run_emulated("-c", EMBED_PROGRAM, input_path, output_path := tmp_path / "out.npy")
    assert process.returncode == 0, process.stderr
    float32, quantized = l2_normalize(np.load(output_path))
    host_runner = OnnxRunner(load_pack("standard").graph("embedder"), 1)
    expected = l2_normalize(host_runner.run({"image": crops})["embedding"])
    max_error, min_cosine = np.abs(float32 - expected).max(), (quantized * expected).sum(1).min()
    print(f"float32: max error {max_error:.1e}; 8-bit: min cosine {min_cosine:.4f}")
    assert max_error < 1e-4
    assert min_cosine >= 0.997


def test_gallery_enrolled_on_the_host_identifies_on_arm(astronaut, hopper, tmp_path):
    with Recognizer(backend="cpu", gallery=(gallery := tmp_path / "people.db")) as recognizer:
        recognizer.enroll("Eileen", astronaut)
    save_image(known := tmp_path / "known.png", astronaut[:300, 380:80:-1])
    save_image(unknown := tmp_path / "unknown.png", hopper[::2, ::2])
    results = run_isoface("identify", known, unknown, "--gallery", gallery)
    assert [[face["name"] for face in result["faces"]] for result in results] == [
        ["Eileen"],
        [None],
    ]


@pytest.fixture(scope="module")
def low_power_sysroot(tmp_path_factory):
    """A sysroot in which half of the cores are offline, as in a Jetson's low-power mode."""
    sysroot = tmp_path_factory.mktemp("orin") / "sysroot"
    shutil.copytree(
        ARM_DIRECTORY / "sysroot", sysroot, symlinks=True, ignore=shutil.ignore_patterns("dev")
    )
    (sysroot / "sys/devices/system/cpu/online").write_text("0-3\n")
    processors = (sysroot / "proc/cpuinfo").read_text().split("\n\n")
    (sysroot / "proc/cpuinfo").write_text("\n\n".join(processors[:4]) + "\n\n")
    return str(sysroot)


def test_plain_import_aborts_with_offline_cores(low_power_sysroot):
    process = run_emulated("-c", "import onnxruntime", ARM_SYSROOT=low_power_sysroot)
    assert process.returncode < 0


@pytest.mark.parametrize("command", ["doctor", "bench", "models fetch"])
def test_commands_report_offline_cores_instead_of_aborting(low_power_sysroot, command):
    process = run_emulated("-m", "isoface", *command.split(), ARM_SYSROOT=low_power_sysroot)
    assert process.returncode == 1
    assert "only CPU cores 0-3 of 0-7 are online" in process.stdout + process.stderr
    assert "Traceback" not in process.stderr
