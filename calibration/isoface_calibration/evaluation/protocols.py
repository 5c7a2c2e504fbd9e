"""Run a public dataset's protocol by name."""

from pathlib import Path

from isoface_calibration.evaluation.datasets import load_cfp_pairs, load_lfw_pairs
from isoface_calibration.evaluation.identification import (
    NOISE_STD,
    run_door_protocol,
    run_poses_protocol,
    run_video_protocol,
)
from isoface_calibration.evaluation.results import EvaluationResult
from isoface_calibration.evaluation.system_under_test import SystemUnderTest
from isoface_calibration.evaluation.verification import run_verification_protocol

DEFAULT_REPEAT_COUNT = 5
PAIR_LOADERS = {"lfw": load_lfw_pairs, "cfp": load_cfp_pairs}
STILL_PROTOCOLS = {"door": run_door_protocol, "poses": run_poses_protocol}


def run_protocol(
    name: str, system: SystemUnderTest, directory: Path, repeat_count: int = DEFAULT_REPEAT_COUNT
) -> EvaluationResult:
    """`system` must have an empty gallery. `repeat_count` is sequences per person (dim, dark)."""
    if name in NOISE_STD:
        return run_video_protocol(system, directory, NOISE_STD[name], repeat_count)
    if name in PAIR_LOADERS:
        return run_verification_protocol(system, PAIR_LOADERS[name](directory), directory)
    return STILL_PROTOCOLS[name](system, directory)
