"""The result types of the evaluation protocols."""

from dataclasses import dataclass, field

from isoface_calibration.evaluation.datasets import PoseLabel
from isoface_calibration.evaluation.metrics import NO_FACE_SCORE, Rate
from isoface_calibration.evaluation.system_under_test import Prediction


@dataclass(frozen=True)
class Trial:
    """The identification of one still image or one video sequence."""

    person: str
    is_enrolled: bool  # also true after a failure to enroll, which makes the trial a miss
    prediction: Prediction
    view: str = ""  # "frontal" or "profile" in CFP
    pose: PoseLabel | None = None

    @property
    def is_misidentified(self) -> bool:
        return bool({self.prediction.name, *self.prediction.name_history} - {None, self.person})

    @property
    def is_identified(self) -> bool:
        return self.prediction.name == self.person and not self.is_misidentified

    @property
    def is_rank_one(self) -> bool:
        return (
            bool(self.prediction.candidates) and self.prediction.candidates[0].name == self.person
        )

    def get_score(self, *, mated: bool) -> float:
        """Return the mated score, or the highest non-mated score."""
        candidates = self.prediction.candidates
        return next(
            (c.score for c in candidates if (c.name == self.person) == mated), NO_FACE_SCORE
        )


@dataclass(frozen=True)
class EvaluationResult:
    metrics: dict[str, Rate]
    mated_scores: list[float]
    non_mated_scores: list[float]
    missed_face_count: int
    read_errors: list[str]  # one message per unreadable file
    missing_pair_count: int = 0  # pairs skipped because a file does not exist
    enrollment_errors: list[str] = field(default_factory=list)  # one message per failure to enroll
    trials: list[Trial] = field(default_factory=list)
