"""Measure the FPIR per track: the fraction of unknown people identified in any frame.

A sequence is one person's 93 poses of Pointing'04, processed as a video. The galleries have ten
people each, from the London Set and lfw-unpaired, so every sequence is non-mated.
"""

import argparse
import copy
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from isoface import Settings
from isoface.gallery import Gallery
from isoface.media.images import list_images, load_image
from isoface.pipeline.camera_resolver import CameraResolver
from isoface.pipeline.video import VideoPipeline
from isoface.recognition.decision import DecisionInput, decide_identity
from isoface.recognition.probe import ProbeFeatures
from isoface.recognition.score_calibration import ATTEMPTS_PER_TRACK, compute_threshold
from isoface_calibration.evaluation.datasets import list_images_by_person, load_pointing_people
from isoface_calibration.threshold.extraction import FeatureExtractor

TARGET_FPIRS = (0.1, 0.03, 0.01, 0.003)
GALLERY_SIZE, FRAME_RATE = 10, 15


def iter_track_features(
    video: VideoPipeline, camera_resolver: CameraResolver, paths: Sequence[Path]
) -> Iterator[ProbeFeatures]:
    """Yield a copy of each visible track's features whenever they change."""
    video.reset_tracks()
    for index, image_path in enumerate(paths):
        frame = load_image(image_path)
        video.process_frame(frame, index / FRAME_RATE, camera_resolver.resolve_camera(frame, None))
        for track in video.tracker.tracks.values():
            identity = track.identity
            is_new = track.motion.last_seen in (identity.last_crop.time, identity.last_texture.time)
            if track.is_visible and is_new:
                yield copy.deepcopy(identity.probe)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    people = {path.stem: [path] for path in list_images(data / "london/neutral_front")}
    people |= {
        n: p[:1] for n, p in list(list_images_by_person(data / "lfw-unpaired").items())[:349]
    }
    settings = Settings.load(gallery=None, learn=False)
    with ExitStack() as resources:
        extractor = FeatureExtractor(settings, resources)
        references = extractor.enroll_references(extractor.extract_probes(people))
        models = extractor.models
        video = VideoPipeline(models, resources.enter_context(Gallery(None)), settings)
        sequences = []
        for subject in load_pointing_people(data / "pointing04").values():
            # Serpentine order, to approximate continuous head motion.
            order = sorted(subject.poses, key=lambda p: (p[0], p[1] * (-1) ** (p[0] // 15)))
            paths = [subject.poses[pose] for pose in order]
            sequences.append(list(iter_track_features(video, CameraResolver(settings), paths)))

    names, false_positives = list(references.person_ids), []
    thresholds = [
        compute_threshold(fpir, GALLERY_SIZE, ATTEMPTS_PER_TRACK) for fpir in TARGET_FPIRS
    ]
    for start in range(0, len(names) - GALLERY_SIZE + 1, GALLERY_SIZE):
        index = references.build_index(names[start : start + GALLERY_SIZE])
        for sequence in sequences:
            ranked = (
                models.matcher.rank_candidates(e, index, references.details.__getitem__)
                for e in sequence
            )
            inputs = [DecisionInput(m, e.quality) for m, e in zip(ranked, sequence, strict=True)]
            false_positives.append(
                [
                    any(decide_identity(c, threshold).match for c in inputs)
                    for threshold in thresholds
                ]
            )
    mean_decision_count = np.mean([len(sequence) for sequence in sequences])
    print(
        f"| rate asked for, % | strangers ever named, of {len(false_positives)} visits |\n|---|---|"
    )
    for fpir, count in zip(TARGET_FPIRS, np.sum(false_positives, axis=0), strict=True):
        print(f"| {100 * fpir:g} | {count} ({100 * count / len(false_positives):.1f}%) |")
    print(f"\nA visit is judged afresh {mean_decision_count:.0f} times on average.")


if __name__ == "__main__":
    main()
