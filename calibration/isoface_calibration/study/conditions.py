"""The study's experimental conditions, one per table cell."""

from typing import NamedTuple

from isoface.utils.array_types import FloatArray

NORMALIZATION, RENDERING = METHODS = ("normalization", "rendering")
CROP = "crop"  # the control: aligned crops, with no 3D model
PERSONALIZED, MEAN = SHAPES = ("personalised", "mean")
RULES = ("sparse coding", "nearest pose", "best in window", "mean of window")
SPARSE, NEAREST, WINDOW_MAX, WINDOW_MEAN = RULES

GLOBAL_FEATURES, LOCAL_FEATURES = ("hog", "bsif", "lbp"), ("sift", "brisk", "freak")
EMBEDDER = "embedder"
FEATURES = (*GLOBAL_FEATURES, *LOCAL_FEATURES, EMBEDDER)

NOISE_DEGREES = (0, 3, 6, 9)
# Section 4.4 adds pose noise to each method with its best-performing shape.
DEFAULT_SHAPE = {NORMALIZATION: MEAN, RENDERING: PERSONALIZED}


class Condition(NamedTuple):
    method: str
    feature: str
    shape: str = ""
    noise: int = 0
    rule: str = ""  # how the rendering method scores a probe against the pose dictionary


# (probes, enrolled people) similarities. The row of an undetected face is 0.
Scores = dict[Condition, FloatArray]


def make_condition(
    method: str, feature: str, shape: str | None = None, noise: int = 0, rule: str = SPARSE
) -> Condition:
    """Omitted arguments default to the paper's configuration."""
    if method == CROP:
        return Condition(CROP, feature)
    return Condition(
        method, feature, shape or DEFAULT_SHAPE[method], noise, rule if method == RENDERING else ""
    )


def get_noise_levels(method: str, shape: str) -> tuple[int, ...]:
    return NOISE_DEGREES if shape == DEFAULT_SHAPE[method] else (0,)
