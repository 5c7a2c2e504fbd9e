import json
import shutil
from itertools import product

import pytest

from isoface import IsofaceError
from isoface.cli import main
from isoface_calibration.study import stages
from isoface_calibration.study.datasets import load_dataset

FEATURES = ("hog", "lbp", "bsif", "sift", "brisk", "freak", "embedder")


def run_study_command(capsys, *arguments):
    assert main(["eval", "study", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def get_table_1_rates(message):
    return {(r["method"], r["feature"], r["shape"]): r["rate"] for r in message["identification"]}


def test_study_writes_report_and_caches_stages(london, tmp_path, study_cache, capsys, monkeypatch):
    (london / "neutral_left_profile").mkdir()
    (london / "neutral_left_profile/001_01.jpg").write_text("corrupt")
    first = run_study_command(capsys, london, "--report", tmp_path / "report")
    rates = get_table_1_rates(first)
    assert set(rates) == set(
        product(("normalization", "rendering"), FEATURES, ("personalised", "mean"))
    )
    assert set(rates.values()) == {66.67}  # all but the corrupt file
    mean_rule_rows = [r for r in first["sparse_coding"] if r["rule"] == "mean of window"]
    assert {(r["feature"], r["noise"]) for r in mean_rule_rows} == set(product(FEATURES, (0, 6)))
    assert {r["rate"] for r in mean_rule_rows} == {66.67}
    assert (first["faces_missed"], len(first["faults"])) == (1, 1)
    assert {c["verdict"] for c in first["conclusions"]} == {"undecided"}
    assert json.loads((tmp_path / "report/study.json").read_text()) == first
    plots = {path.stem for path in (tmp_path / "report").glob("*.png")}
    assert plots == {f"study-{name}" for name in ("shape", "noise", "views", "sparse", "fusion")}

    # Only the stage with a corrupt cache file is recomputed.
    next(study_cache.glob("*/normalization-personalised.npz")).write_bytes(b"PK\3\4")
    monkeypatch.setitem(stages.STAGES, "rendering", lambda *_: pytest.fail("not cached"))
    assert run_study_command(capsys, london) == first
    assert main(["eval", "study", str(london)]) == 0
    assert "66.7 (" in capsys.readouterr().out
    with pytest.raises(pytest.fail.Exception):
        run_study_command(capsys, london, "--fresh")


def test_changed_image_content_invalidates_cache(london, capsys):
    assert set(
        get_table_1_rates(run_study_command(capsys, london, "--pack", "classic")).values()
    ) == {100}
    first_path, second_path = sorted((london / "smiling_front").iterdir())
    first_bytes = first_path.read_bytes()
    first_path.write_bytes(second_path.read_bytes())
    second_path.write_bytes(first_bytes)
    assert set(
        get_table_1_rates(run_study_command(capsys, london, "--pack", "classic")).values()
    ) == {0}


def test_non_frontal_pointing_probes_are_identified(data_dir, tmp_path, capsys):
    for person in ("01", "03", "04"):
        (directory := tmp_path / "set" / f"Person{person}").mkdir(parents=True)
        for name in ("1??+0+0", "2??+0+30", "2??-15+30"):
            source = data_dir / "pointing04" / directory.name
            shutil.copy(next(source.glob(f"person{person}{name}.jpg")), directory)
    message = run_study_command(capsys, tmp_path / "set")
    assert (message["set"], message["people"], message["probes"]) == ("Pointing'04", 3, 6)
    rates = get_table_1_rates(message)
    assert rates["rendering", "embedder", "personalised"] == 100
    assert rates["normalization", "embedder", "mean"] == 100
    assert rates["rendering", "hog", "personalised"] > 60


def test_unrecognized_or_incomplete_dataset_is_rejected(london, capsys):
    assert main(["eval", "study", str(london.parent)]) == 1
    assert "neither Pointing'04 nor the London Set" in capsys.readouterr().err
    (london / "neutral_front/002_03.jpg").write_text("corrupt")
    assert main(["eval", "study", str(london)]) == 1
    assert "Fewer than two" in capsys.readouterr().err
    (london / "neutral_front/002_03.jpg").unlink()
    with pytest.raises(IsofaceError, match="at least two people"):
        load_dataset(london)


def test_probes_without_reference_are_excluded(london):
    (london / "smiling_front/003_08.jpg").touch()
    (london / "smiling_front/.DS_Store").touch()
    assert [probe.person for probe in load_dataset(london).probes] == ["001", "002"]
