"""Prints IDF1, identity switches and wrong names on scenes composed from the London Set.

Every second person is enrolled from the smiling portrait; the scenes show the neutral one.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from common.scenes import SCENE_FACTORIES, Subject, crop_portrait
from common.tracking_metrics import evaluate_tracking
from isoface import Recognizer

GROUP_SIZE = 6
FACE_X, FACE_Y, FACE_HEIGHT = 225, 250, 180  # pixels, in the set's 450×450 images


def load_subjects(directory: Path) -> list[Subject]:
    return [
        Subject(
            path.name[:3],
            crop_portrait(np.asarray(cv2.imread(str(path))), FACE_X, FACE_Y, FACE_HEIGHT),
        )
        for path in sorted(directory.glob("*.jpg"))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that contains london/")
    parser.add_argument("--scenes", type=int, default=12, help="for each row")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    subjects = load_subjects(args.data / "london/neutral_front")
    print("| scene | frames | IDF1 | identity switches | frames with a wrong name | identified |")
    print("|---|---|---|---|---|---|")
    with Recognizer(gallery=None, threads=1, learn=False) as recognizer:
        for subject in load_subjects(args.data / "london/smiling_front")[::2]:
            recognizer.enroll(subject.name, subject.portrait, force=True)
        for label, create_scene in SCENE_FACTORIES.items():
            rng = np.random.default_rng(args.seed)
            scenes = [
                create_scene(
                    [subjects[i] for i in rng.permutation(len(subjects))[:GROUP_SIZE]], rng
                )
                for _ in range(args.scenes)
            ]
            metrics = evaluate_tracking(recognizer, scenes)
            print(
                f"| {label} | {metrics.frame_count} | {100 * metrics.idf1:.1f} "
                f"| {metrics.switch_count} | {metrics.wrong_name_frame_count} "
                f"| {100 * metrics.identified_fraction:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
