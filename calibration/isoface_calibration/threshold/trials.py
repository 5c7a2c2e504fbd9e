"""Match each probe against small sampled galleries, with the runtime's matcher."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from isoface.recognition.matcher import Match, Matcher
from isoface.recognition.score_calibration import ScoreCalibration
from isoface_calibration.threshold.extraction import Probe, ReferenceSet

GALLERY_SIZES = (5, 20, 100)
MAX_NON_MATED_TRIAL_COUNT = 12_000  # per gallery size


@dataclass(frozen=True, eq=False)
class IdentificationTrial:
    probe: Probe
    gallery_size: int
    is_non_mated: bool
    matches: Sequence[Match]  # best first

    @property
    def is_rank_one(self) -> bool:
        return self.matches[0].name == self.probe.person


@dataclass(frozen=True, eq=False)
class Cohort:
    """A subset of the people, used both as probes and as gallery references."""

    references: ReferenceSet
    probes: Sequence[Probe]
    streams: Sequence[str]

    def select_people(self, people: Collection[str]) -> "Cohort":
        return Cohort(self.references, [p for p in self.probes if p.person in people], self.streams)

    @property
    def people(self) -> list[str]:
        return list(dict.fromkeys(probe.person for probe in self.probes))

    @property
    def enrolled(self) -> list[str]:
        return [person for person in self.people if person in self.references.person_ids]

    @property
    def mated_probes(self) -> list[Probe]:
        return [probe for probe in self.probes if self.references.has_mated_reference(probe)]

    @property
    def gallery_sizes(self) -> list[int]:
        """The gallery sizes that can be filled with any one person excluded."""
        max_size = len(self.enrolled) - 1
        return [size for size in GALLERY_SIZES if size <= max_size] or [max_size]

    def count_galleries_per_probe(self, size: int) -> int:
        """Return the number of disjoint non-mated galleries that each probe is matched against."""
        return max(
            1, min((len(self.enrolled) - 1) // size, MAX_NON_MATED_TRIAL_COUNT // len(self.probes))
        )

    def run_trials(self, calibration: ScoreCalibration, size: int) -> list[IdentificationTrial]:
        """The sampled galleries do not depend on `calibration`, so results are comparable."""
        matcher, references = Matcher(calibration, self.streams), self.references
        enrolled, gallery_count = self.enrolled, self.count_galleries_per_probe(size)
        trials = []
        for probe in self.probes:
            non_mates = [person for person in enrolled if person != probe.person]
            non_mates = random.Random(ascii(probe.person)).sample(non_mates, gallery_count * size)
            galleries = [
                non_mates[start : start + size] for start in range(0, len(non_mates), size)
            ]
            if references.has_mated_reference(probe):
                galleries.append([probe.person, *non_mates[: size - 1]])
            for people in galleries:
                index = references.build_index(people)
                matches = matcher.rank_candidates(
                    probe.features, index, references.details.__getitem__
                )
                trials.append(IdentificationTrial(probe, size, probe.person not in people, matches))
        return trials
