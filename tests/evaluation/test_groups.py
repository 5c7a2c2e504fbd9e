import pytest

from isoface import IsofaceError
from isoface_calibration.evaluation.groups import NO_GROUP, read_groups

PEOPLE = ["Zoe\u0308", "007", "Ben"]


@pytest.mark.parametrize(
    "text",
    [
        "site,age,person\nnorth,7,Zoë\nsouth,40,007\n",
        "person,age,site\nZoë,30,north\n007,40,south\nAda,50,east\n",
        "\ufeffStaff list\r\n\r\nName;Site\r\nzoë ;north\r\n;\r\n7;south\r\nBen;\r\n",
        '\tperson\t"site"\n\tZoë\tnorth\n\t007\tsouth\n\t007\tSouth\ntotal\n',
    ],
)
def test_csv_dialects_are_parsed(tmp_path, text):
    (path := tmp_path / "groups.csv").write_bytes(text.encode())
    assert list(read_groups(path, "site", PEOPLE).values()) == ["north", "south", NO_GROUP]


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        (b"person,age\nBen,3", "no column 'site'"),
        (b"person,site\nBen,north\nben,south", "two groups"),
        (b"person,site\nAda,north", "no person to a group"),
        ("person,site\nZoë,north".encode("cp1252"), "UTF-8"),
    ],
)
def test_invalid_tables_are_rejected(tmp_path, content, expected_error):
    (path := tmp_path / "groups.csv").write_bytes(content)
    with pytest.raises(IsofaceError, match=expected_error):
        read_groups(path, "site", PEOPLE)
