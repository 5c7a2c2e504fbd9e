import base64
import signal
import subprocess
import sys
import threading
import zipfile
from datetime import datetime, timedelta, timezone
from itertools import count, cycle, islice

import pytest
from playwright.sync_api import expect

from isoface.cli.demo_assets import DemoScene
from isoface.media.images import load_image
from isoface.media.video_writer import VideoWriter
from support.frames import compose_frame
from support.web_server import (
    MARKUP,
    ConsoleServer,
    FakeCamera,
    encode_jpeg,
    make_api_client,
    read_console_url,
)

PHONE_CONTEXT = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


@pytest.fixture
def console_url(tmp_path):
    """The URL of `isoface run --web` on the demo video, looped forward and backward."""
    with DemoScene() as scene:
        frames = [frame.image for frame in scene][54::3]  # once both people are in view
    files = [tmp_path / f"{index}.jpg" for index in range(len(frames))]
    for file, frame in zip(files, frames, strict=True):
        file.write_bytes(encode_jpeg(frame))
    (video_directory := tmp_path / "film").mkdir()
    for index, file in enumerate(islice(cycle(files + files[::-1]), 3000)):
        (video_directory / f"{index}.jpg").symlink_to(file)
    command = [
        sys.executable,
        "-m",
        "isoface",
        "run",
        video_directory,
        "--fps",
        "10",
        "--threads",
        "1",
    ]
    with subprocess.Popen(
        [*command, "--web-address", "0"], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield next(
                read_console_url(line) for line in process.stderr if "The console is at" in line
            )
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130


def get_button(page, name):
    """Searches the open dialog if there is one, otherwise the page."""
    scope = page.locator("dialog[open]") if page.locator("dialog[open]").count() else page
    return scope.get_by_role("button", name=name, exact=True)


def open_tab(page, tab):
    page.get_by_role("link", name=tab).click()


def move_mouse_to(page, x, y):
    """`x` and `y` are fractions of the frame's width and height."""
    area = page.locator("#frame").bounding_box()
    page.mouse.move(area["x"] + x * area["width"], area["y"] + y * area["height"])


def fill_enrollment_form(page, name):
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("This person agrees").check()


def page_contains(page, text):
    """Searches the DOM (hidden elements and attributes too), fields, the URL and web storage."""
    return text in page.evaluate(
        """JSON.stringify([document.documentElement.outerHTML, location.href,
            {...localStorage}, {...sessionStorage},
            [...document.querySelectorAll("input")].map((field) => field.value)])"""
    )


def test_enroll_rename_and_forget_end_to_end(console_url, page):
    page.goto(console_url)
    boxes = page.locator(".box")
    expect(boxes).to_have_text(["Unknown #1", "Unknown #2"])
    assert "token" not in page.url
    move_mouse_to(page, 0.19, 0.33)  # the man in the car
    page.mouse.down()
    page.mouse.up()
    fill_enrollment_form(page, "Passenger")
    page.get_by_label("Forget automatically").select_option("After a week")
    get_button(page, "Enrol").click()
    expect(page.locator("#hint")).not_to_be_empty()
    get_button(page, "Save now").click()
    expect(page.locator("#result-title")).to_have_text("Passenger is enrolled")
    get_button(page, "Done").click()
    expect(boxes.filter(has_text="Passenger")).to_have_count(1)
    expect(page.locator("#live-events")).to_contain_text("Passenger was recognised")
    with make_api_client(console_url) as api:
        faces = sorted(api.get("/result").json()["faces"], key=lambda face: face["box"])
        assert [face["name"] for face in faces] == ["Passenger", None]
        (person,) = api.get("/people").json()["people"]
    assert person["consent"] == "Agreed at the console"
    remaining = datetime.fromisoformat(person["expires"]) - datetime.now(timezone.utc)
    assert timedelta(days=6.9) < remaining < timedelta(days=8.1)

    open_tab(page, "People")
    page.locator(".name").click()
    get_button(page, "Rename").click()
    page.get_by_label("New name").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("#person-name")).to_have_text(MARKUP)
    expect(page.locator("#names")).to_contain_text(MARKUP)
    open_tab(page, "Live")
    for selector in ("#boxes", "#faces", "#live-events"):
        expect(page.locator(selector)).to_contain_text(MARKUP)
    assert page.locator("img[src=x]").count() == 0

    open_tab(page, "People")
    get_button(page, "Forget").click()
    expect(page.locator("#confirm-title")).to_have_text(f"Forget {MARKUP}?")
    assert page_contains(page, "onerror")
    get_button(page, "Forget").click()
    expect(page.locator("#total")).to_have_text("0")
    expect(page.locator("#confirm-title")).to_be_empty()
    assert not page_contains(page, "onerror")
    open_tab(page, "Health")
    expect(page.locator("#health-events")).to_contain_text("left")
    expect(page.locator("#stages")).to_contain_text("Landmarks")
    open_tab(page, "Live")
    expect(boxes.filter(has_text="Unknown")).to_have_count(2)
    assert not page_contains(page, "onerror")
    assert not page_contains(page, "Passenger")


def test_nothing_is_shown_without_the_token(server, page, eileen):
    server.recognizer.enroll("Eileen", eileen)
    statuses = set()
    page.on("response", lambda response: "/api/" in response.url and statuses.add(response.status))
    page.goto(f"{server.listener.origin}/#people")
    expect(page.get_by_text("This console needs its token")).to_be_visible()
    page.get_by_label("Address or token").fill("a-guess")
    page.keyboard.press("Enter")
    expect(page.get_by_text("That token was refused")).to_be_visible()
    assert statuses == {401}
    assert not page_contains(page, "Eileen")
    page.get_by_label("Address or token").fill(server.listener.url)
    page.keyboard.press("Enter")
    expect(page.locator("#names")).to_contain_text("Eileen")


def test_click_selects_pressed_track_after_another_replaces_it(server, page, eileen, grace):
    with FakeCamera(server.publish_frame, compose_frame((eileen, 320, 240, 140))) as camera:
        page.goto(server.listener.url)
        expect(page.locator(".box")).to_contain_text("Unknown")
        pressed_label = page.locator(".box small").inner_text()
        page.evaluate("performance.now = () => 0")  # so that MAX_FREEZE_MS never elapses
        move_mouse_to(page, 0.5, 0.5)
        page.mouse.down()
        camera.frames = [compose_frame((grace, 320, 240, 140))]
        for _ in range(2):  # the second is requested after the first has been handled
            page.wait_for_event(
                "response", lambda response: contains_other_track(response, pressed_label)
            )
        page.mouse.up()
        expect(page.locator("#enroll-title")).to_have_text(f"Enrol face {pressed_label}")
        thumbnail_base64 = page.evaluate(
            "document.getElementById('selected-face').toDataURL().split(',')[1]"
        )
        assert server.recognizer.verify(base64.b64decode(thumbnail_base64), eileen).same
        fill_enrollment_form(page, "Eileen")
        expect(page.locator("#enroll-status")).to_contain_text("out of view")
        expect(get_button(page, "Enrol")).to_be_disabled()


def contains_other_track(response, label):
    faces = response.json()["result"]["faces"] if "/view" in response.url else []
    return any(f"#{face['track_id']}" != label for face in faces)


def test_keyboard_only_enrollment(server, page, grace):
    with FakeCamera(server.publish_frame, compose_frame((grace, 320, 240, 140))):
        page.goto(server.listener.url)
        expect(page.locator(".box")).to_contain_text("Unknown")
        page.get_by_role("link", name="Health").focus()
        for key in ("Tab", "Enter", "G", "Tab", "Space", "Shift+Tab", "Enter"):
            page.keyboard.press(key)
        expect(get_button(page, "Save now")).to_be_focused()
        with page.expect_response(lambda response: response.request.method == "DELETE"):
            page.keyboard.press("Escape")
        assert not server.get_person_ids()
        expect(page.locator(".box")).to_be_focused()
        for key in ("Enter", "H", "Tab", "Space", "Shift+Tab", "Enter"):
            page.keyboard.press(key)
        expect(get_button(page, "Save now")).to_be_focused()
        page.keyboard.press("Enter")
        expect(get_button(page, "Done")).to_be_focused()
        assert list(server.get_person_ids()) == ["H"]
        server.recognizer.forget("H")  # outside the page, while the name is displayed
        expect(page.locator("#enroll")).to_be_hidden()


def test_image_drop_head_rotation_export_and_merge(server, page, astronaut, eileen):
    server.recognizer.enroll("E. Collins", eileen)
    page.goto(server.listener.url)
    open_tab(page, "People")
    page.evaluate(
        """(photo) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([new Uint8Array(photo)], "eileen.jpg"));
            dataTransfer.items.add(new File(["text"], "notes.txt"));
            dispatchEvent(new DragEvent("drop", { dataTransfer }));
        }""",
        list(encode_jpeg(astronaut)),
    )
    fill_enrollment_form(page, "Eileen")
    get_button(page, "Enrol").click()
    expect(page.locator("#enroll-error")).to_contain_text("matches the enrolled 'E. Collins'")
    page.get_by_label("This is a different person").check()
    get_button(page, "Enrol").click()
    expect(page.locator("#remarks")).to_contain_text("Left out notes.txt")
    expect(page.locator("#remarks")).to_contain_text("also matches E. Collins")
    get_button(page, "Done").click()

    page.get_by_role("button", name="E. Collins").click()
    expect(page.locator("#head-note")).to_contain_text("to turn")
    canvas = page.locator("#head")
    (before,) = server.recognizer.identify(load_image(canvas.screenshot()))
    for _ in range(4):
        canvas.press("ArrowLeft")
    (after,) = server.recognizer.identify(load_image(canvas.screenshot()))
    assert before.yaw < -5 < 5 < after.yaw
    assert after.candidates[0].score > 0.5  # the rendering matches the enrolled person

    with page.expect_download() as download:
        get_button(page, "Export").click()
    assert download.value.suggested_filename == "E. Collins.zip"
    assert zipfile.ZipFile(download.value.path()).testzip() is None
    get_button(page, "Merge").click()
    page.get_by_label("Record to keep").select_option(label="Eileen")
    get_button(page, "Merge").click()
    expect(page.locator("#person-name")).to_have_text("Eileen")
    assert list(server.get_person_ids()) == ["Eileen"]

    server.recognizer.forget("Eileen")  # outside the page
    expect(page.locator("#person")).to_be_hidden()
    assert not page_contains(page, "Eileen")


@pytest.mark.parametrize("server", [True], indirect=True)
@pytest.mark.parametrize("page", [PHONE_CONTEXT], indirect=True)
def test_on_request_on_a_phone_with_a_long_name(server, page, grace):
    name = "W" * 200
    server.recognizer.enroll(name, grace)

    def has_horizontal_overflow():
        return (
            page.evaluate("document.documentElement.scrollWidth")
            > PHONE_CONTEXT["viewport"]["width"]
        )

    with FakeCamera(server.publish_frame, compose_frame((grace, 500, 240, 140))) as camera:
        page.goto(server.listener.url)
        expect(page.locator("#faces")).to_contain_text("Not requested")
        page.get_by_role("button", name="Recognise").tap()
        expect(page.locator(".box")).to_contain_text(name)
        expect(page.locator("#live-events")).to_contain_text(name)
        assert not has_horizontal_overflow()
        camera.frames = []
        expect(page.get_by_text("No frames are coming")).to_be_visible()
        expect(page.locator(".box")).to_have_count(0)
    open_tab(page, "People")
    page.locator(".name").tap()
    expect(page.locator("#person-name")).to_have_text(name)
    assert not has_horizontal_overflow()
    open_tab(page, "Health")
    expect(page.locator("#metrics")).to_contain_text("Silent")
    assert not has_horizontal_overflow()


def test_page_clears_while_server_is_down_and_reconnects(server, page, eileen, tmp_path):
    server.recognizer.enroll("Eileen", eileen)
    with ConsoleServer(server.recognizer, token_file=tmp_path / "token") as first:
        page.goto(first.listener.url)
        open_tab(page, "People")
        expect(page.locator("#names")).to_contain_text("Eileen")
    expect(page.get_by_role("heading", name="The robot does not answer")).to_be_visible()
    assert not page_contains(page, "Eileen")
    with ConsoleServer(
        server.recognizer, first.listener.origin.removeprefix("http://"), tmp_path / "token"
    ):
        expect(page.locator("#names")).to_contain_text("Eileen")


def select_image_file(page, image, name):
    page.locator("#files").set_input_files(
        {"name": "photo.jpg", "mimeType": "image/jpeg", "buffer": encode_jpeg(image)}
    )
    fill_enrollment_form(page, name)


def test_blank_fields_keep_consent_and_expiry_and_explicit_choices_clear_them(server, page, eileen):
    expires = datetime(2999, 1, 1, tzinfo=timezone.utc)
    server.recognizer.enroll("Eileen", eileen, consent="Signed form 12", expires=expires)
    page.goto(server.listener.url)
    for should_clear, expected in ((False, ("Signed form 12", expires)), (True, (None, None))):
        select_image_file(page, eileen, "Eileen")
        expect(page.get_by_label("Consent note")).to_have_attribute("placeholder", "Signed form 12")
        if should_clear:
            page.get_by_label("Forget automatically").select_option(label="Never")
            page.get_by_label("Remove the stored note").check()
        get_button(page, "Enrol").click()
        expect(page.locator("#result")).to_be_visible()
        get_button(page, "Done").click()
        (person,) = server.recognizer.people()
        assert (person.consent, person.expires) == expected


@pytest.mark.parametrize("action", ["upload", "save now", "save at the end", "merge", "forget"])
def test_dialog_stays_open_and_busy_while_action_runs(server, page, eileen, monkeypatch, action):
    recognizer, resume_event = server.recognizer, threading.Event()
    for name in ("Eileen", "Collins") if action in ("merge", "forget") else ():
        recognizer.enroll(name, eileen, force=True)
    method_name = {"upload": "enroll", "merge": "merge", "forget": "forget"}.get(
        action, "enroll_snapshot"
    )
    method = getattr(recognizer, method_name)
    monkeypatch.setattr(
        recognizer, method_name, lambda *a, **k: resume_event.wait(60) and method(*a, **k)
    )
    if action == "save at the end":
        server._frame_indices = count(0, 12)  # so that 15 s of timestamps elapse in 4 s
    with FakeCamera(server.publish_frame, compose_frame((eileen, 320, 240, 140))) as camera:
        camera.callback(resume_event.set)
        page.goto(server.listener.url)
        start_action(page, action, eileen)
        dialog = page.locator("dialog[open]")
        expect(dialog.locator(".busy-note:visible")).to_contain_text("cannot be cancelled")
        for _ in range(3):
            page.keyboard.press("Escape")
        get_button(page, "Cancel").click(force=True)
        expect(dialog).to_have_count(1)
        resume_event.set()
        if action in ("merge", "forget"):
            expect(dialog).to_have_count(0)
        else:
            expect(page.locator("#result-title")).to_have_text("Eileen is enrolled")
    assert list(server.get_person_ids()) == ["Eileen"]


def start_action(page, action, image):
    if action in ("merge", "forget"):
        open_tab(page, "People")
        page.get_by_role("button", name="Collins").click()
        get_button(page, action.title()).click()
        if action == "merge":
            page.get_by_label("Record to keep").select_option(label="Eileen")
        get_button(page, action.title()).click()
        return
    if action == "upload":
        select_image_file(page, image, "Eileen")
    else:
        page.locator(".box").click()
        fill_enrollment_form(page, "Eileen")
    get_button(page, "Enrol").click()
    if action == "save now":
        expect(page.locator("#hint")).not_to_be_empty()
        get_button(page, "Save now").click()


def test_browser_plays_a_saved_webm_clip(browser, carphone, tmp_path):
    with VideoWriter(path := tmp_path / "clip.webm", 30) as clip:
        for index, frame in enumerate(carphone[:30]):
            clip.write(frame, index / 30)
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(path.as_uri())
        page.evaluate("Object.assign(document.querySelector('video'), { muted: true }).play()")
        page.wait_for_function("document.querySelector('video').ended")
        assert page.evaluate("document.querySelector('video').videoWidth") == 176
