import shutil

import pytest

from isoface.cli import demo_assets, options
from isoface.errors import ModelsUnavailableError
from isoface.media.images import load_image
from isoface.media.sources import open_source


@pytest.fixture
def no_standard_pack(monkeypatch):
    open_recognizer = options.open_recognizer

    def open_unless_standard_pack(settings):
        if settings.pack == "standard":
            raise ModelsUnavailableError("The download failed.")
        return open_recognizer(settings)

    monkeypatch.setattr(options, "open_recognizer", open_unless_standard_pack)


def test_live_enrolled_person_is_identified_by_run(isoface, carphone_path):
    enrolled = isoface("enroll", "Zoë", "--source", carphone_path, "--seconds", 1)
    assert "Enrolled Zoë" in enrolled.out

    *results, end = isoface("run", carphone_path, "--json").messages
    events = [event for line in [*results, end] for event in line["events"]]
    assert len(results) == end["frames"] == 120
    assert [event["kind"] for event in events] == ["appeared", "recognized", "lost"]
    assert results[-1]["faces"][0]["name"] == "Zoë"

    text_result = isoface("run", carphone_path, "--seconds", 1, "--save", "annotated.mp4")
    assert "recognized Zoë" in text_result.out
    with open_source("annotated.mp4") as video:
        assert len(list(video)) == 30


@pytest.mark.parametrize("source", ["a.mp4", "link.mp4", "filesrc location=a.mp4 ! appsink"])
def test_save_never_overwrites_the_source(source, isoface, carphone_path, tmp_path):
    shutil.copy(carphone_path, "a.mp4")
    (tmp_path / "link.mp4").symlink_to("a.mp4")
    assert isoface("run", source, "--save", tmp_path / "a.mp4").failed_with("overwrite")
    assert (tmp_path / "a.mp4").read_bytes() == carphone_path.read_bytes()


def test_demo_identifies_only_the_enrolled_person(isoface, tmp_path, monkeypatch):
    monkeypatch.setenv("ISOFACE_GALLERY", "user.db")
    result = isoface("demo", "--json")
    summary = result.messages[-1]
    assert (result.status, summary["pack"], summary["stranger"]["known"]) == (0, "standard", 0)
    assert "synthetic" in result.err
    assert load_image("isoface-demo.jpg").shape == (480, 800, 3)
    assert {path.name for path in tmp_path.iterdir()} == {"isoface-demo.jpg", "isoface-demo.mp4"}


@pytest.mark.usefixtures("no_standard_pack")
def test_only_demo_falls_back_to_classic_pack_and_reports_it(isoface, carphone_path):
    result = isoface("demo", "--json")
    assert (result.status, result.messages[-1]["pack"]) == (0, "classic")
    assert "'classic'" in result.err
    assert isoface("demo", "--pack", "standard").failed_with("The download failed")
    assert isoface("run", carphone_path).failed_with("The download failed")


def test_demo_fails_on_false_identification(isoface, monkeypatch):
    monkeypatch.setattr(demo_assets, "get_ground_truth_label", lambda box: "stranger")
    result = isoface("demo")
    assert result.status == 1
    assert "result is incorrect" in result.err


def test_bench_measures_frames_after_warmup(isoface, carphone_path):
    [metrics] = isoface("bench", carphone_path, "--seconds", 1, "--json").messages
    assert (metrics["frames"], metrics["faces_per_frame"]) == (29, 1)
    assert 0 < sum(metrics["stage_ms"].values()) <= metrics["frame_ms"]["mean"] + 0.01
    assert metrics["inference_ms"].keys() == {"detector", "landmarks", "embedder"}
    assert 0 < metrics["inference_ms"]["landmarks"] < sum(metrics["stage_ms"].values())
    assert 0 < metrics["host_ms"] < metrics["frame_ms"]["mean"]
    assert "frames a second" in isoface("bench", "--seconds", 0.2).out
