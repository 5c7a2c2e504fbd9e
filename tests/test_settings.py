from pathlib import Path

import pytest
from pydantic import ValidationError

from isoface.errors import IsofaceError
from isoface.settings import Settings, get_default_config_path


@pytest.fixture
def write_config(tmp_path):
    def write_file(text, path=tmp_path / "robot.toml"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write_file


def test_defaults_use_in_memory_gallery():
    settings = Settings.load()
    assert (settings.pack, settings.gallery, settings.streams) == ("standard", None, None)
    assert (settings.threads, settings.false_naming_rate) == (1, 0.003)


def test_settings_are_frozen():
    with pytest.raises(ValidationError):
        Settings.load().threads = 2


def test_precedence_is_arguments_then_environment_then_file(write_config, monkeypatch):
    file = write_config("threads = 2\nmin_face = 30\nmax_faces = 5")
    monkeypatch.setenv("ISOFACE_THREADS", "3")
    monkeypatch.setenv("ISOFACE_MIN_FACE", "40")
    settings = Settings.load(file, threads=4)
    assert (settings.threads, settings.min_face, settings.max_faces) == (4, 40, 5)


def test_config_path_precedence_is_argument_then_environment_then_default(
    write_config, tmp_path, monkeypatch
):
    write_config("threads = 2", get_default_config_path())
    assert Settings.load().threads == 2
    monkeypatch.setenv("ISOFACE_CONFIG", str(write_config("threads = 3", tmp_path / "other.toml")))
    assert Settings.load().threads == 3
    assert Settings.load(write_config("threads = 4")).threads == 4


def test_explicit_none_overrides_environment(monkeypatch):
    monkeypatch.setenv("ISOFACE_GALLERY", "people.db")
    assert Settings.load().gallery == Path("people.db")
    assert Settings.load(gallery=None).gallery is None


def test_empty_values_are_unset(write_config, monkeypatch):
    monkeypatch.setenv("ISOFACE_THREADS", "")
    settings = Settings.load(write_config('gallery = ""'))
    assert (settings.threads, settings.gallery) == (1, None)


@pytest.mark.parametrize("text", ["crop,normalized", " crop, normalized, crop,"])
def test_streams_are_comma_separated_in_a_variable(text, monkeypatch):
    monkeypatch.setenv("ISOFACE_STREAMS", text)
    assert Settings.load().streams == Settings().streams == ("crop", "normalized")


def test_tilde_expands_to_home_directory(write_config):
    settings = Settings.load(write_config('models = "~/m"'), gallery="~/g.db", pack="~/pack")
    paths = [settings.models, settings.gallery, Path(settings.pack)]
    assert paths == [Path.home() / name for name in ("m", "g.db", "pack")]


def test_config_paths_are_relative_to_config_file(write_config):
    file = write_config('gallery = "people.db"\npack = "./classic"')
    settings = Settings.load(file)
    assert settings.gallery == file.parent / "people.db"
    assert settings.pack == str(file.parent / "classic")
    assert Settings.load(write_config('pack = "classic"')).pack == "classic"


def test_config_with_bom_and_crlf_is_read(write_config):
    assert Settings.load(write_config(b"\xef\xbb\xbfthreads = 2\r\n")).threads == 2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("threads", "0"),
        ("threads", "many"),
        ("false_naming_rate", "3"),
        ("field_of_view", "nan"),
        ("streams", "crop,iris"),
        ("streams", ","),
        ("learn", "perhaps"),
        ("gallery", "~nobody-of-this-name/g.db"),
        ("thread", "2"),
    ],
)
def test_validation_error_includes_setting_and_source(name, value, write_config, monkeypatch):
    with pytest.raises(IsofaceError, match=f"'{name}'.*the arguments"):
        Settings.load(**{name: value})
    with pytest.raises(IsofaceError, match=f"'{name}'.*robot.toml"):
        Settings.load(write_config(f'{name} = "{value}"'))
    monkeypatch.setenv(f"ISOFACE_{name.upper()}", value)
    with pytest.raises(IsofaceError, match=f"'{name}'.*ISOFACE_{name.upper()}"):
        Settings.load()


def test_unrelated_variable_only_logs_warning(monkeypatch, caplog):
    monkeypatch.setenv("ISOFACE_SERVICE_HOST", "robot")
    assert Settings.load() == Settings()
    assert "ISOFACE_SERVICE_HOST" in caplog.text


@pytest.mark.parametrize("content", [b"threads = ", "threads = 2".encode("utf-16"), None])
def test_unreadable_config_error_includes_path(content, write_config, tmp_path):
    with pytest.raises(IsofaceError, match=r"robot\.toml"):
        Settings.load(write_config(content) if content else tmp_path / "robot.toml")


def test_every_setting_is_documented():
    documentation = (Path(__file__).parents[1] / "docs" / "settings.md").read_text(encoding="utf-8")
    assert [name for name in Settings.model_fields if f"| `{name}` |" not in documentation] == []
