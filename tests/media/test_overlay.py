import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from isoface.media import text as text_module
from isoface.media.overlay import STATUS_COLORS, annotate_frame
from isoface.media.text import render_text

BLACK_FRAME = np.zeros((480, 640, 3), np.uint8)


def test_box_has_status_color_and_input_is_unmodified(make_face):
    for status, color in STATUS_COLORS.items():
        assert tuple(annotate_frame(BLACK_FRAME, [make_face(status=status)])[200, 220]) == color
    assert not BLACK_FRAME.any()


def test_small_frame_is_upscaled_with_its_boxes(make_face):
    annotated = annotate_frame(BLACK_FRAME[::2, ::2], [make_face(box=(110, 50, 210, 155))])
    assert annotated.shape == BLACK_FRAME.shape
    assert tuple(annotated[200, 220]) == STATUS_COLORS["known"]


def test_inset_converts_rgba_texture_to_bgr(make_face):
    assert annotate_frame(BLACK_FRAME, [make_face()])[420, 60].tolist() == [0, 0, 255]
    assert not annotate_frame(BLACK_FRAME, [make_face()], insets=False)[420, 60].any()


def test_nose_axis_follows_head_rotation(make_face):
    to_image_left = np.array([[0, 0, 1], [0, 1, 0], [-1, 0, 0]])
    annotated = annotate_frame(BLACK_FRAME, [make_face(rotation=to_image_left)])
    assert annotated[200, 280].argmax() == 0
    assert not annotated[200, 360].any()


@pytest.mark.parametrize("system_fonts", [text_module.SYSTEM_FONTS, ()])
@pytest.mark.parametrize(("first", "second"), ["ëé", "ЖЯ", "李明", "عم", "कम"])
def test_characters_of_any_script_render_distinctly(first, second, system_fonts, monkeypatch):
    monkeypatch.setattr(text_module, "SYSTEM_FONTS", system_fonts)
    monkeypatch.setattr(text_module, "_create_renderers", text_module._create_renderers.__wrapped__)
    bitmaps = [render_text.__wrapped__(text, 20) for text in (first, second, "?")]
    assert len({bitmap.tobytes() for bitmap in bitmaps}) == 3


@settings(
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    shape=st.tuples(st.integers(2, 800), st.integers(2, 800)),
    name=st.text(max_size=60),
    face_count=st.integers(0, 12),
)
def test_any_name_and_face_count_fit_any_frame_size(shape, name, face_count, make_face):
    face = make_face(name=name, box=(0, 0, shape[1], shape[0]))
    annotated = annotate_frame(np.zeros((*shape, 3), np.uint8), [face] * face_count)
    assert max(annotated.shape[:2]) == max(640, *shape)
