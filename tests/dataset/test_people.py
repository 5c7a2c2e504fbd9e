import pytest

from isoface import IsofaceError
from isoface_export.dataset.people import collect_people

PAIRS = "3\t1\nAda\t1\t2\nAda\t1\tBen\t1\nCy\t1\t2\nCy\t1\tDi\t1\nEd\t1\t2\nEd\t1\tBen\t1\n"


def touch_files(directory, *paths):
    for path in paths:
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).touch()
    return directory


@pytest.mark.parametrize("pairs_path", ["lfw/pairs.txt", "pairs.txt"])
def test_people_of_other_folds_are_excluded_from_all_directories(tmp_path, pairs_path):
    lfw = touch_files(
        tmp_path / "a" / "lfw", *(f"{n}/1.jpg" for n in ("Ada", "Ben", "Cy", "Di", "Ed"))
    )
    extra = touch_files(tmp_path / "more", "Ada/2.jpg", "Ed/2.jpg", "Flo/1.jpg")
    (lfw.parent / pairs_path).write_bytes(PAIRS.replace("\n", "\r\n").encode("utf-8-sig"))
    people = collect_people([lfw, extra], {1, 2})
    assert {name: len(paths) for name, paths in people.items()} == {
        "Ada": 2,
        "Cy": 1,
        "Di": 1,
        "Flo": 1,
    }
    with pytest.raises(IsofaceError, match="only 3 folds"):
        collect_people([lfw], {4})
    with pytest.raises(IsofaceError, match=r"requires LFW's pairs\.txt"):
        collect_people([extra], {1})


def test_london_set_is_grouped_by_person(tmp_path):
    touch_files(
        tmp_path, "neutral_front/001_03.jpg", "neutral_front/003_03.jpg", "smiling/001_08.jpg"
    )
    people = collect_people([tmp_path])
    assert {name: len(paths) for name, paths in people.items()} == {
        "london-001": 2,
        "london-003": 1,
    }


def test_images_are_listed_recursively_and_other_files_ignored(tmp_path):
    touch_files(
        tmp_path, "Zoë/clip/1.JPG", "Zoë/._1.jpg", "Zoë/notes.txt", "none/a.txt", "loose.jpg"
    )
    (tmp_path / "Zoë" / "loop").symlink_to(tmp_path)
    assert collect_people([tmp_path]) == {"Zoë": [tmp_path / "Zoë/clip/1.JPG"]}
