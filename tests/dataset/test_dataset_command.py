import os
import shutil
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest

from isoface import IsofaceError
from isoface.media.images import save_image
from isoface.texture.extraction import extract_texture
from isoface_export.dataset.blending import alpha_merge, poisson_blend
from isoface_export.dataset.output_directory import lock_output_directory
from isoface_export.dataset.reader import Dataset


def read_contents(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.glob("*/*/*")}


def read_mtimes(directory):
    return {path: path.stat().st_mtime_ns for path in directory.glob("*/*/*.png")}


def test_every_image_has_one_map_per_kind(isoface, make_people, mapper, tmp_path):
    process = isoface("dataset", make_people(eileen=5, grace=1), tmp_path / "set")
    assert (process.result["people"], process.result["photos"], process.result["kinds"]) == (
        2,
        6,
        "ABCD",
    )
    dataset = Dataset(tmp_path / "set")
    for kind in "ABCD":
        assert [entry.lead for entry in dataset.maps(kind)] == list(range(6))
    for entry in dataset.maps("ABCD"):
        assert {dataset.photos[source.photo].person for source in entry.sources} == {entry.person}

    image_entry, plain = dataset.photos[5], dataset.texture(dataset.photos[5])
    mapped, fit = mapper.map(image_entry.source), dataset.geometry(image_entry)
    assert np.array_equal(plain, mapped.texture)
    assert np.array_equal(plain, extract_texture(mapped.observation.image, fit.observed, fit.pose))
    assert np.array_equal(dataset.crop(image_entry), mapped.observation.extract_crop()[0])
    assert np.array_equal(fit.shape, mapped.observation.fit.statistics.shape)
    assert image_entry.view == mapped.observation.fit.pose.view
    corrected = mapper.map(image_entry.source, corrected=True).texture
    assert np.array_equal(dataset.texture(dataset.maps("D")[5]), corrected)
    assert not np.array_equal(corrected, plain)
    blend = poisson_blend([plain, cv2.flip(plain, 1)], [image_entry.trust] * 2)
    assert np.array_equal(dataset.texture(dataset.maps("C")[5]), blend)
    sources = [dataset.photos[index] for index in (2, 3, 4, 0)]
    merge = alpha_merge([*map(dataset.texture, sources)], [source.trust for source in sources])
    assert np.array_equal(dataset.texture(dataset.maps("B")[2]), merge)

    assert cv2.imread(str(dataset.directory / "sheet.png")).std() > 30
    assert dataset.directory.stat().st_mode & 0o077 == 0


def test_invalid_images_are_skipped_and_reported(isoface, make_people, portraits, tmp_path):
    directory = make_people(eileen=2, grace=1)
    (directory / "eileen/corrupt.jpg").write_text("invalid")
    (directory / "eileen/dangling.jpg").symlink_to("nowhere")
    save_image(directory / "eileen/blank.png", 0 * portraits["grace"])
    save_image(directory / "eileen/two_faces.png", np.hstack([portraits["grace"]] * 2))
    shutil.copy(directory / "eileen/0.jpg", directory / "eileen/copy.jpg")
    shutil.copy(directory / "eileen/1.jpg", directory / "grace/mislabeled.jpg")
    process = isoface("dataset", directory, tmp_path / "set", "--kinds", "a")
    reasons = {s["source"].rpartition("/")[2]: s["reason"] for s in process.result["skipped"]}
    expected = {
        "corrupt.jpg": "not an image",
        "dangling.jpg": "not a file",
        "blank.png": "No face",
        "two_faces.png": "unclear which",
        "copy.jpg": "a copy of",
        "1.jpg": "eileen and grace",
        "mislabeled.jpg": "eileen and grace",
    }
    assert reasons.keys() == expected.keys()
    assert all(
        fragment in reasons[name] and name in process.err for name, fragment in expected.items()
    )
    assert (process.status, process.result["photos"]) == (0, 2)
    with pytest.raises(IsofaceError, match="no maps of kind B"):
        Dataset(tmp_path / "set").maps("AB")


def test_min_rating_filters_lower_rated_image(isoface, make_people, tmp_path):
    arguments = ("dataset", make_people(eileen=1, grace=1), tmp_path / "set", "--kinds", "A")
    isoface(*arguments)
    lower, higher = sorted(
        Dataset(tmp_path / "set").photos, key=lambda image_entry: image_entry.rating
    )
    isoface(*arguments, "--min-rating", (lower.rating + higher.rating) / 2)
    assert Dataset(tmp_path / "set").photos == (higher,)
    assert "None of the 2 images" in isoface(*arguments, "--min-rating", 1).err
    assert Dataset(tmp_path / "set").texture(higher).any()


def test_rebuild_is_incremental_and_deletes_removed_people(isoface, make_people, tmp_path):
    directory, output = make_people(eileen=2, grace=1), tmp_path / "set"
    isoface("dataset", directory, output, "--kinds", "ABC")
    before, user_file = read_mtimes(output), next(output.glob("A/*")) / "notes.txt"
    user_file.write_text("user data")
    shutil.rmtree(directory / "grace")
    non_utf8 = directory / os.fsdecode(b"Eil\xe9en")
    (directory / "eileen").rename(non_utf8)
    isoface("dataset", directory, output)
    retained = {
        path: mtime for path, mtime in read_mtimes(output).items() if "D" not in path.parts[-3]
    }
    assert retained.items() < before.items()
    assert Dataset(output).people == ["Eil\\xe9en"]
    user_file.unlink()
    isoface("dataset", directory, tmp_path / "fresh")
    assert read_contents(output) == read_contents(tmp_path / "fresh")


def test_killed_parallel_build_resumes_to_single_process_result(isoface, make_people, tmp_path):
    directory, output = make_people(eileen=32, grace=32), tmp_path / "set"
    arguments = ["dataset", directory, "--kinds", "A", "--workers"]
    command = [sys.executable, "-m", "isoface", *arguments[:2], output, *arguments[2:], "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None and not any(output.glob("ratings/*/*.json")):
            time.sleep(0.01)
        process.kill()
        process.communicate(timeout=60)  # the pipe closes only after the workers have exited too
    with pytest.raises(IsofaceError, match="not a complete data set"):
        Dataset(output)
    finished = {
        output / "A" / n.parent.name / f"{n.stem}.png" for n in output.glob("ratings/*/*.json")
    }
    before = {path: path.stat().st_mtime_ns for path in finished}
    isoface(*arguments[:2], output, *arguments[2:], 2)
    isoface(*arguments[:2], tmp_path / "serial", *arguments[2:], 1)
    assert before
    assert before.items() <= read_mtimes(output).items()
    assert Dataset(output).index == Dataset(tmp_path / "serial").index
    assert read_contents(output) == read_contents(tmp_path / "serial")


def test_gallery_is_not_opened(isoface, make_people, tmp_path, monkeypatch):
    (gallery := tmp_path / "people.db").write_text("opening this would fail")
    monkeypatch.setenv("ISOFACE_GALLERY", str(gallery))
    assert isoface("dataset", make_people(grace=1), tmp_path / "set").status == 0
    assert list(tmp_path.glob("people.db*")) == [gallery]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing", "set"], "Cannot read the directory"),
        (["people/grace", "set"], "contains no subdirectories"),
        (["people", "people/set"], "overlaps"),
        (["people", "."], "overlaps"),
        (["people", "papers"], "neither empty nor a data set"),
        (["people", "papers/a.txt"], "neither empty nor a data set"),
        (["people", "set", "--corrector", "papers/a.txt"], "not a corrector"),
        (["people", "set", "--folds", "3-1"], "like 1-3"),
        (["people", "set", "--kinds", "E"], "letters ABCD"),
        (["people", "set", "--min-rating", "nan"], "from 0 to 1"),
        (["people", "set", "--workers", "0"], "a positive integer"),
    ],
)
def test_invalid_input_is_rejected_without_writing(
    isoface, make_people, tmp_path, monkeypatch, arguments, cause
):
    make_people(grace=1)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers/a.txt").write_text("user data")
    before = set(tmp_path.rglob("*"))
    process = isoface("dataset", *arguments)
    assert process.status != 0
    assert cause in process.err
    assert set(tmp_path.rglob("*")) == before


def test_locked_output_directory_is_rejected(isoface, make_people, tmp_path):
    with lock_output_directory(tmp_path / "set"):
        assert "Another run" in isoface("dataset", make_people(grace=1), tmp_path / "set").err


def test_corrupt_file_is_reported_and_rebuilt_after_deletion(isoface, make_people, tmp_path):
    arguments = ("dataset", make_people(grace=1), tmp_path / "set", "--kinds", "A")
    isoface(*arguments)
    dataset = Dataset(tmp_path / "set")
    for directory, read in (("A", dataset.texture), ("fits", dataset.geometry)):
        (file,) = dataset.directory.glob(f"{directory}/*/*")
        content = file.read_bytes()
        file.write_bytes(content[:100])
        with pytest.raises(IsofaceError, match=f"{file.name} is corrupt"):
            read(dataset.photos[0])
        file.unlink()
        isoface(*arguments)
        assert file.read_bytes() == content
