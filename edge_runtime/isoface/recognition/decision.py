"""Open-set decision from ranked candidates: known, unknown or pending. Pure functions only."""

from collections.abc import Sequence
from dataclasses import dataclass

from isoface.recognition.matcher import Match
from isoface.types import PendingReason, QualityIssue, Status


@dataclass(frozen=True)
class DecisionConfig:
    """Margins are in standard deviations of the non-mated scores."""

    min_margin: float = 1.0  # over the second-ranked candidate
    hysteresis: float = 0.8  # an assigned identity is retained down to this far below the threshold
    min_confidence: float = 0.5
    pending_confidence: float = 0.8  # from it, an unidentified face is pending, not unknown
    min_identification_quality: float = 0.08  # below it, a face is never identified
    min_rejection_quality: float = 0.4  # below it, an unmatched face is pending, not unknown


DEFAULT_CONFIG = DecisionConfig()


@dataclass(frozen=True)
class DecisionInput:
    """The candidates and track state of one face in a frame."""

    matches: Sequence[Match]  # best first
    quality: float
    quality_issue: QualityIssue = QualityIssue.UNCLEAR  # reported if `quality` is too low
    current_person_id: str | None = None  # the identity currently assigned to the track
    pending_reason: PendingReason | None = None  # if set, forces "pending" regardless of `matches`


@dataclass(frozen=True)
class Decision:
    status: Status
    match: Match | None = None
    reason: PendingReason | QualityIssue | None = None


def decide_identity(
    face: DecisionInput, threshold: float, config: DecisionConfig = DEFAULT_CONFIG
) -> Decision:
    if face.pending_reason:
        return Decision("pending", reason=face.pending_reason)
    if face.matches and face.quality >= config.min_identification_quality:
        best, *others = face.matches
        margin = best.z_score - others[0].z_score if others else config.min_margin
        is_current = best.person_id == face.current_person_id
        if is_current and best.z_score >= threshold - config.hysteresis:
            return Decision("known", best)
        if best.z_score >= threshold:
            if margin < config.min_margin:
                return Decision("pending", reason=PendingReason.AMBIGUOUS)
            if best.confidence >= config.min_confidence:
                return Decision("known", best)
        if best.confidence >= config.pending_confidence:
            return Decision("pending", reason=PendingReason.BELOW_THRESHOLD)
    if face.quality < config.min_rejection_quality:
        return Decision("pending", reason=face.quality_issue)
    return Decision("unknown")


def decide_identities(
    faces: Sequence[DecisionInput], threshold: float, config: DecisionConfig = DEFAULT_CONFIG
) -> list[Decision]:
    """Decide all `faces` of a frame jointly, so that each identity is assigned at most once.

    A face that loses its top candidate does not fall back to the second: it has just produced
    a false match, so its other scores are unreliable.
    """
    decisions = [decide_identity(face, threshold, config) for face in faces]
    assignments = [
        (
            match.z_score + config.min_margin * (faces[i].current_person_id == match.person_id),
            i,
            match.person_id,
        )
        for i, decision in enumerate(decisions)
        if (match := decision.match)
    ]
    assigned_ids = set()
    for _, i, person_id in sorted(assignments, reverse=True):
        if person_id in assigned_ids:
            decisions[i] = Decision("unknown")
        assigned_ids.add(person_id)
    return decisions
