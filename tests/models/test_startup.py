"""Cold and warm starts: offline, from a models directory, and after file corruption."""

import os
import subprocess
import sys

import numpy as np
import pytest

from isoface import IsofaceError
from isoface.backends import choose_backend
from isoface.errors import ModelsUnavailableError
from isoface.models import cache, copy_sources, list_packs, load_pack

STARTUP_PROGRAM = """
import sys
from pathlib import Path
from isoface.backends import choose_backend
from isoface.models import load_pack
pack = load_pack("classic", Path(sys.argv[1]))
choose_backend("cpu", 1).open(pack, "detector")
print(sorted({"onnx", "huggingface_hub", "tflite"} & set(sys.modules)))
"""


def compute_scores(pack):
    runner = choose_backend("cpu", 1).open(pack, "detector")
    return runner.run({"image": np.zeros((1, 128, 128, 3), np.uint8)})["scores"]


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME is for Linux")
def test_concurrent_cold_starts_share_xdg_cache_and_import_no_converters(
    source_directory, tmp_path
):
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    command = [sys.executable, "-c", STARTUP_PROGRAM, source_directory]
    processes = [
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in range(2)
    ]
    assert [process.communicate()[0] for process in processes] == [b"[]\n"] * 2
    assert len(list(tmp_path.glob("isoface/graphs/*.onnx"))) == 2


def test_warm_start_does_not_download_convert_or_hash(packs, models_dir, monkeypatch):
    def open_models():
        pack = load_pack("standard", models_dir)
        for role in pack.models:
            choose_backend("cpu", 1).open(pack, role).close()
        return pack

    open_models()
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("a process was started"))
    monkeypatch.setattr(cache, "hash_content", lambda path: pytest.fail(f"{path} was hashed"))
    assert open_models() == packs["standard"]


def test_corrupt_graph_is_rebuilt(source_directory, empty_cache):
    pack = load_pack("classic", source_directory)
    expected = compute_scores(pack)
    graph = pack.graph("detector")
    intact = graph.read_bytes()

    middle = len(intact) // 2  # among the weights, so the file would still load
    graph.write_bytes(intact[:middle] + bytes(64) + intact[middle + 64 :])
    assert load_pack("classic", source_directory).graph("detector").read_bytes() == intact

    # Corruption that does not change the file's timestamps: the cached checksum still matches.
    graph.write_bytes(b"\xff" * len(intact))
    corrupt_sha256, intact_sha256 = (
        cache.get_file_sha256(graph),
        graph.with_suffix(".sha256").read_text(),
    )
    for sidecar in (empty_cache / "checksums").iterdir():
        sidecar.write_text(sidecar.read_text().replace(corrupt_sha256, intact_sha256))
    np.testing.assert_array_equal(compute_scores(pack), expected)


def test_incomplete_models_directory_does_not_fall_back_to_cache(packs, tmp_path):
    with pytest.raises(ModelsUnavailableError, match=r"yunet.* is missing.*unset ISOFACE_MODELS"):
        load_pack("standard", tmp_path)


def test_list_packs_reports_files_present_in_directory(source_directory, tmp_path):
    copies = copy_sources("classic", tmp_path / "new", source_directory)
    assert sorted(copies) == sorted((tmp_path / "new").iterdir())
    standard, classic = list_packs(tmp_path / "new")
    assert (classic.name, classic.present, standard.present) == ("classic", True, False)
    assert [(file.role, file.licence, file.present) for file in standard.files] == [
        ("detector", "MIT", False),
        ("landmarks", "Apache-2.0", True),
        ("embedder", "Apache-2.0", False),
    ]
    copies[0].write_bytes(b"corrupt")
    assert not list_packs(tmp_path / "new")[1].present


def test_copy_to_unwritable_directory_raises(source_directory, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(IsofaceError, match="choose a writable directory"):
        copy_sources("classic", tmp_path / "file", source_directory)
