import sys


def get_failed_checks(result):
    return {check["name"]: check["detail"] for check in result.messages if not check["ok"]}


def test_fetched_files_work_as_models_directory(isoface):
    assert isoface("models", "fetch", "classic", "--to", "offline").status == 0
    packs = isoface("models", "list", "--models", "offline", "--json").messages
    assert {pack["name"]: pack["present"] for pack in packs} == {"standard": False, "classic": True}
    assert isoface("doctor", "--pack", "classic", "--models", "offline").status == 0


def test_doctor_reports_all_failed_checks(isoface, tmp_path, monkeypatch):
    (tmp_path / "notes.db").write_text("not a gallery")
    (dist_info := tmp_path / "opencv_python-4.dist-info").mkdir()
    (dist_info / "METADATA").write_text("Name: opencv-python\nVersion: 4\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    result = isoface("doctor", "--gallery", "notes.db", "--models", tmp_path, "--json")
    assert result.status == 1
    assert set(get_failed_checks(result)) == {"libraries", "wheels", "models", "gallery"}


def test_doctor_reports_unavailable_backend(isoface):
    assert (
        "abacus" in get_failed_checks(isoface("doctor", "--backend", "abacus", "--json"))["backend"]
    )


def test_doctor_reports_invalid_setting(isoface, monkeypatch):
    monkeypatch.setenv("ISOFACE_THREADS", "0")
    assert "ISOFACE_THREADS" in get_failed_checks(isoface("doctor", "--json"))["settings"]
