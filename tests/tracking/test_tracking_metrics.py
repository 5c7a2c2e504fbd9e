from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from common.scenes import SCENE_FACTORIES, Scene, Subject, Trajectory
from common.tracking_metrics import evaluate_tracking


def test_metrics_of_a_scripted_tracker(make_face, eileen):
    """Four frames of one face: the id changes once, and the last name is wrong."""
    scene = Scene([Trajectory(Subject("Ada", eileen), (320, 205), (320, 205), 100)], 1, 4)
    script = iter([(1, "Ada"), (1, "Ada"), (1, None), (2, "Ben")])

    def process(*_):
        track_id, name = next(script)
        return SimpleNamespace(faces=[make_face(track_id=track_id, name=name)])

    people = [SimpleNamespace(name="Ada")]
    scripted = SimpleNamespace(process=process, reset=list, people=lambda: people)
    assert evaluate_tracking(scripted, [scene]) == (0.75, 1, 1, 0.5, 4)


@pytest.mark.parametrize("kind", SCENE_FACTORIES)
def test_composed_scenes_have_no_wrong_name_or_switch(recognizer, eileen, grace, rider, kind):
    recognizer.enroll("Eileen", eileen)
    recognizer.enroll("Rider", rider[0])
    subjects = [Subject("Eileen", eileen), Subject("Grace", grace), Subject("Rider", rider[40])]
    scene = replace(SCENE_FACTORIES[kind](subjects, np.random.default_rng(0)), seconds=2)
    metrics = evaluate_tracking(recognizer, [scene])
    assert (metrics.wrong_name_frame_count, metrics.switch_count) == (0, 0)
    assert metrics.idf1 > 0.95
    assert metrics.identified_fraction > 0.9
