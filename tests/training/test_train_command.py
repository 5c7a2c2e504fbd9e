"""End-to-end tests of `isoface train`."""

import csv
import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
import torch

from isoface import Recognizer
from isoface.backends.graph_optimization.layers import run_per_image
from isoface.cli import main
from isoface.models import load_pack
from isoface.models.convert.graph import Graph
from isoface_export.export import calibration_data, exporter
from isoface_export.export.validation import ReferenceOutputs
from isoface_export.training import run
from isoface_export.training.checkpoints import lock_run_directory
from isoface_export.training.sampling import load_face, make_network_input

FAST_OPTIONS = ("--epochs", 20, "--batch-size", 4, "--learning-rate", 0.02, "--device", "cpu")
PAPER_OPTIONS = ("--recipe", "paper", "--width", 0.06, "--kinds", "A", "--batch-size", 6)
SINGLE_THREAD_ENV = os.environ | {"OMP_NUM_THREADS": "1"}


@pytest.fixture(scope="module", autouse=True)
def _single_thread():
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)


def run_train(*arguments):
    return main(["train", *map(str, arguments)])


def read_losses(pack):
    with (pack.with_name(f"{pack.name}-run") / "curves.csv").open() as file:
        return [float(row["loss"]) for row in csv.DictReader(file) if row["loss"]]


def read_weights(pack):
    graph = Graph.from_model(onnx.load(pack / "texture-network.onnx"))
    return np.concatenate([value.ravel() for value in graph.weights.values()])


def assert_converts(pack, precision, images):
    """Converts the texture network as `isoface export` does, without the other models."""
    original = exporter._load_fp32_model(pack, "texture", precision)
    model, _ = exporter._convert_model(original, "embedder", precision, images)
    assert (
        max(
            d.limit_ratio
            for d in ReferenceOutputs("embedder", original, images).measure_deviations(model)
        )
        < 1
    )


@pytest.fixture(scope="module")
def trained_pack(dataset, small_pack, tmp_path_factory):
    output = tmp_path_factory.mktemp("trained") / "pack"
    assert run_train(dataset.directory, output, "--pack", small_pack, *FAST_OPTIONS) == 0
    return output


@pytest.mark.parametrize(
    "options",
    [
        FAST_OPTIONS,
        (
            *FAST_OPTIONS,
            "--loss",
            "arcface",
            "--panels",
            "shape, Photo,texture",
            "--mixed-precision",
        ),
        (
            *PAPER_OPTIONS,
            "--epochs",
            10,
            "--learning-rate",
            0.005,
            "--panels",
            "photo,texture,shape",
        ),
    ],
    ids=["fast", "fast, triple, ArcFace, mixed", "paper, triple"],
)
def test_loss_decreases_and_pack_matches_pytorch(
    options, dataset, small_pack, tmp_path, monkeypatch
):
    runs, original = [], run.train_network
    monkeypatch.setattr(run, "train_network", lambda *a: runs.append(original(*a)) or runs[0])
    assert run_train(dataset.directory, tmp_path / "out", "--pack", small_pack, *options) == 0
    first, *_, last = map(np.mean, np.array_split(read_losses(tmp_path / "out"), 4))
    assert last < 0.8 * first

    pack = load_pack(str(tmp_path / "out"))
    images = [
        make_network_input(load_face(dataset, i), pack.models["texture"].panels) for i in (0, 4, 8)
    ]
    embeddings = [
        outputs["embedding"][0]
        for outputs in run_per_image(onnx.load(pack.graph("texture")), images)
    ]
    directions = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    np.testing.assert_allclose(directions, runs[0].trainer.embed_images(images), atol=1e-4)
    assert_converts(pack, "fp16", images)


def test_training_from_images_writes_pack_with_usable_texture_stream(
    people, small_pack, tmp_path, capsys
):
    options = ("--pack", small_pack, "--epochs", 2, "--workers", 1, "--json")
    assert run_train(people, tmp_path / "pack é", *options) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["training_photos"], result["validation_photos"]) == (12, 6)
    assert [fusion["weight"] for fusion in result["fusion"].values()] == [0, 0, 0]  # too few people
    assert (tmp_path / "pack é-run/curves.png").stat().st_size > 5000
    assert (tmp_path / "pack é-run").stat().st_mode & 0o077 == 0

    def compute_scores(**settings):
        paths = [people / name for name in ("person 0/0.png", "person 0/9.png", "person 1/0.png")]
        with Recognizer(**settings) as recognizer:
            reference, *probes = map(recognizer.template, paths)
            return [recognizer.compare(reference, probe) for probe in probes]

    mated, non_mated = texture_only = compute_scores(pack=tmp_path / "pack é", streams="texture")
    assert mated > non_mated
    assert (
        compute_scores(pack=tmp_path / "pack é") == compute_scores(pack=small_pack) != texture_only
    )


def test_trained_pack_exports_with_recorded_runtime_inputs(trained_pack, people, tmp_path):
    assert main(["export", str(trained_pack), str(tmp_path / "exported")]) == 0
    pack = load_pack(str(tmp_path / "exported"))
    assert pack.calibration == load_pack(str(trained_pack)).calibration
    images = calibration_data.get_role_inputs(
        calibration_data.record_inputs(pack, calibration_data.load_images(people)), "texture"
    )
    assert np.shape(images) == (18, 224, 224, 3)
    assert_converts(pack, "int8", images)


def test_killed_run_resumes_to_identical_weights(dataset, small_pack, tmp_path):
    # Each run has a new process, because one that has run other tests can round differently.
    def build_command(output):
        arguments = [
            dataset.directory,
            output,
            "--pack",
            small_pack,
            *FAST_OPTIONS,
            "--checkpoint-steps",
            7,
        ]
        return [sys.executable, "-m", "isoface", "train", *map(str, arguments)]

    interrupted, uninterrupted = tmp_path / "interrupted", tmp_path / "uninterrupted"
    subprocess.run(build_command(uninterrupted), env=SINGLE_THREAD_ENV, check=True)
    with subprocess.Popen(build_command(interrupted), env=SINGLE_THREAD_ENV) as process:
        while process.poll() is None and not (tmp_path / "interrupted-run/checkpoint.pt").exists():
            time.sleep(0.01)
        process.kill()
    assert not interrupted.exists()
    resumed = subprocess.run(
        build_command(interrupted), env=SINGLE_THREAD_ENV, capture_output=True, check=True
    )
    assert b"Resuming after step" in resumed.stderr
    assert b"after step 60" not in resumed.stderr
    assert read_losses(interrupted) == read_losses(uninterrupted)
    assert np.array_equal(read_weights(interrupted), read_weights(uninterrupted))


def test_distributed_training_matches_single_process(trained_pack, dataset, small_pack, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, "--standalone"]
    arguments = [dataset.directory, tmp_path / "out", "--pack", small_pack, *FAST_OPTIONS, "--json"]
    command = [*launch, "--local-addr", "127.0.0.1", "-m", "isoface", "train", *arguments]
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    process = subprocess.run(
        [*map(str, command)], env=SINGLE_THREAD_ENV | loopback, capture_output=True
    )
    assert process.returncode == 0, process.stderr.decode()
    assert json.loads(process.stdout)["steps"] == 60
    np.testing.assert_allclose(read_losses(tmp_path / "out"), read_losses(trained_pack), rtol=0.01)
    np.testing.assert_allclose(
        read_weights(tmp_path / "out"), read_weights(trained_pack), atol=0.01
    )


@pytest.fixture
def train_error(dataset, small_pack, tmp_path, capsys):
    """Runs training that must fail and write no pack, and returns the last line of stderr."""

    def run_failing_train(*options, source=dataset.directory):
        assert run_train(source, tmp_path / "out", "--pack", small_pack, *options) == 1
        assert not (tmp_path / "out").exists()
        return capsys.readouterr().err.splitlines()[-1]

    return run_failing_train


def test_mismatched_locked_or_corrupt_checkpoint_is_rejected(train_error, trained_pack, tmp_path):
    work_directory = shutil.copytree(trained_pack.with_name("pack-run"), tmp_path / "out-run")
    assert "differs in its seed (0, now 1)" in train_error(*FAST_OPTIONS, "--seed", 1)
    with lock_run_directory(work_directory):
        assert "Another run" in train_error(*FAST_OPTIONS)
    (work_directory / "checkpoint.pt").write_bytes(
        (work_directory / "checkpoint.pt").read_bytes()[:5000]
    )
    assert "is corrupt" in train_error(*FAST_OPTIONS)


def test_invalid_options_are_rejected_with_hint(train_error, make_pack, people, tmp_path):
    assert "no embedder to use as the teacher" in train_error("--pack", "classic")
    assert "uses Softsign" in train_error("--pack", make_pack("Softsign"))
    assert "differs from onnxruntime's" in train_error("--pack", make_pack(auto_pad="SAME_LOWER"))
    assert "no maps of kind D" in train_error("--kinds", "a+d")
    assert "lower --held-out" in train_error("--held-out", 0.9)
    assert "--recipe paper" in train_error("--width", 0.5)
    assert "multiple of 2" in train_error(*PAPER_OPTIONS, "--batch-size", 1)
    assert "without --folds" in train_error("--folds", "1-3")
    assert "overlaps" in train_error("--work", people / "run", source=people)
    assert "not a training run directory" in train_error("--work", people)
    assert "lower --learning-rate" in train_error("--learning-rate", 1e30)
    if not torch.cuda.is_available():
        assert "--device cpu" in train_error("--device", "cuda")
