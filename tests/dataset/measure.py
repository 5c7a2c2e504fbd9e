"""Prints the correction metrics of docs/datasets.md: `python tests/dataset/measure.py DATA`."""

import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from isoface.media.images import list_images
from isoface.settings import Settings
from isoface.texture.correction import Corrector
from isoface_calibration.evaluation.datasets import list_cfp_people, load_lfw_pairs
from isoface_calibration.evaluation.metrics import (
    NO_FACE_SCORE,
    cross_validate_pairs,
    estimate_rate,
)
from isoface_export.corrector.evaluation import evaluate_corrector
from isoface_export.corrector.faces import FittedFace, extract_faces
from isoface_export.corrector.perturbation import make_perturbed_map
from isoface_export.dataset.blending import alpha_merge
from isoface_export.dataset.mapper import Mapper

CFP_PERSON_COUNT, REFERENCE_COUNT, PROBE_COUNT = 120, 4, 2


def compute_d_prime(mated, non_mated):
    return (mated.mean() - non_mated.mean()) / np.sqrt((mated.var() + non_mated.var()) / 2)


def format_change(statistic, plain, corrected):
    """`statistic` before and after correction, and a 95% bootstrap interval of the change."""
    resamples = np.random.default_rng(0).integers(len(plain), size=(1000, len(plain)))
    changes = [statistic(corrected[rows]) - statistic(plain[rows]) for rows in resamples]
    low, high = np.percentile(changes, (2.5, 97.5))
    return f"d′ {statistic(plain):.2f} to {statistic(corrected):.2f} ({low:+.2f} to {high:+.2f})"


def report_landmark_error(pairs, mapper, corrector):
    people = {path.parent.name: [path] for pair in pairs for path in pair[:2]}
    faces = extract_faces(people, mapper, len(people))
    print(f"Perturbed: {evaluate_corrector(corrector.predict_landmarks, faces)}")
    unperturbed = evaluate_corrector(corrector.predict_landmarks, faces, 0)
    print(f"Unperturbed: moved by {unperturbed.after:.2f} texels")


def report_single_images(pairs, mapper, corrector):
    """The first image of a pair is the reference. The second, the probe, is not corrected."""
    embedder, rng, rows = mapper.models.embedder, np.random.default_rng(0), []
    for pair in pairs:
        reference, probe = mapper.map(pair.first_path), mapper.map(pair.second_path)
        if not (reference and probe):
            rows.append([NO_FACE_SCORE] * 4)
            continue
        observation, fit = reference.observation, reference.observation.fit
        perturbed = make_perturbed_map(
            FittedFace("", observation.image, fit.observed, fit.pose), 1, rng
        ).texture
        maps = [
            observation.texture,
            corrector.correct(observation.texture),
            perturbed,
            corrector.correct(perturbed),
        ]
        (probe_embedding,) = embedder.embed_renders(
            probe.texture, probe.observation.fit.statistics.shape
        )
        rows.append(
            [
                embedder.embed_renders(texture, fit.statistics.shape)[0] @ probe_embedding
                for texture in maps
            ]
        )
    scores, is_mated = np.array(rows), np.array([pair.is_mated for pair in pairs])
    folds, people = np.array([pair.fold for pair in pairs]), [pair.person for pair in pairs]

    def compute_statistic(rows):
        return compute_d_prime(rows[rows[:, 1] == 1, 0], rows[rows[:, 1] == 0, 0])

    for label, columns in (("as fitted", scores.T[:2]), ("perturbed", scores.T[2:])):
        accuracy = [
            str(estimate_rate(cross_validate_pairs(c, is_mated, folds), people)) for c in columns
        ]
        valid_rows = [np.column_stack([c, is_mated])[c > NO_FACE_SCORE] for c in columns]
        change = format_change(compute_statistic, *valid_rows)
        print(f"LFW, {label}: {' to '.join(accuracy)}; {change}")


def report_merged_images(directory, mapper, corrector):
    """Each map is corrected before the merge, where alignment should have the largest effect."""
    embedder, embeddings = mapper.models.embedder, defaultdict(list)
    for person in list_cfp_people(directory)[:CFP_PERSON_COUNT]:
        mapped_faces = map(
            mapper.map, list_images(person / "frontal")[: REFERENCE_COUNT + PROBE_COUNT]
        )
        if (
            len(observations := [mapped.observation for mapped in mapped_faces if mapped])
            < REFERENCE_COUNT + PROBE_COUNT
        ):
            continue
        shape = np.mean(
            [observation.fit.statistics.shape for observation in observations[:REFERENCE_COUNT]],
            axis=0,
        )
        plain = [observation.texture for observation in observations[:REFERENCE_COUNT]]
        for key, maps in (("plain", plain), ("corrected", [*map(corrector.correct, plain)])):
            embeddings[key] += [
                *embedder.embed_renders(alpha_merge(maps, [1] * REFERENCE_COUNT), shape)
            ]
        embeddings["probes"].append(
            [
                embedder.embed_renders(s.texture, s.fit.statistics.shape)[0]
                for s in observations[REFERENCE_COUNT:]
            ]
        )
    rows = []
    for key in ("plain", "corrected"):
        scores = np.einsum("pkd,gd->pgk", embeddings["probes"], embeddings[key])
        rows.append(np.array([np.roll(row, -index, axis=0) for index, row in enumerate(scores)]))
    change = format_change(lambda scores: compute_d_prime(scores[:, 0], scores[:, 1:]), *rows)
    print(f"CFP, {len(rows[0])} people from {REFERENCE_COUNT} photos each: {change}")


def main(data_directory):
    pairs = [pair for pair in load_lfw_pairs(data_directory / "lfw") if pair.fold in (3, 4)]
    with ExitStack() as resources:
        tools = Mapper(Settings.load(), resources), Corrector()
        report_landmark_error(pairs, *tools)
        report_single_images(pairs, *tools)
        report_merged_images(data_directory / "cfp", *tools)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
