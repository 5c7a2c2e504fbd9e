"""Composes frames from real faces, and extracts names and events from the results."""

import itertools

import numpy as np

from common.scenes import crop_portrait, draw_portrait

__all__ = ["crop_portrait"]

FRAME_RATE = 30


def compose_frame(*placements, size=(640, 480), background=110):
    """A placement is (portrait, x, y) and optionally the face's height and roll."""
    frame = np.full((size[1], size[0], 3), background, np.uint8)
    for placement in placements:
        draw_portrait(frame, *placement)
    return frame


def process_frames(recognizer, frames, start=0):
    return [recognizer.process(frame, (start + i) / FRAME_RATE) for i, frame in enumerate(frames)]


def reset_recognizer(recognizer):
    """Remove all tracks and people from a shared recognizer."""
    recognizer.reset()
    for person in recognizer.people():
        recognizer.forget(person.name)


def get_names(results):
    """The names in each frame, left to right."""
    return [[face.name for face in sort_left_to_right(result.faces)] for result in results]


def sort_left_to_right(faces):
    return sorted(faces, key=lambda face: face.box[0])


def get_events(results):
    return [(e.kind, e.track_id, e.name) for result in results for e in result.events]


def collapse_runs(values):
    return [value for value, _ in itertools.groupby(values)]


def add_noise(image, sigma, rng):
    return (image + rng.normal(0, sigma, image.shape)).clip(0, 255).astype(np.uint8)
