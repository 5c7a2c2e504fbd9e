"""Reference adaptation from live frames, gated to keep impostor samples out of the gallery."""

from collections.abc import Sequence

from isoface.gallery import Gallery
from isoface.gallery.records import FeatureSet, Reference, SampleSet
from isoface.recognition.embedder import l2_normalize
from isoface.recognition.matcher import Match
from isoface.recognition.probe import ProbeFeatures
from isoface.recognition.reference import merge_sample_sets

ADAPTATION_MARGIN = 1.5  # standard deviations above the identification threshold
MIN_QUALITY = 0.6
MAX_CROPS = 5
ADAPTATION_RATE = 0.3


def can_adapt(matches: Sequence[Match], quality: float, threshold: float) -> bool:
    """Require every match to exceed `threshold` by a margin on the enrolled reference alone."""
    min_z_score = min(match.enrollment_z_score for match in matches)
    return min_z_score >= threshold + ADAPTATION_MARGIN and quality >= MIN_QUALITY


def adapt_reference(
    gallery: Gallery, person_id: str, samples: SampleSet, probe: ProbeFeatures
) -> None:
    """Queue a merge of `samples` into the adapted reference. It runs no inference and no I/O."""
    embeddings = probe.embeddings  # read now, because later frames change `probe`

    def build_reference(previous: Reference | None) -> Reference:
        summary, sample_sets = dict(embeddings), [samples]
        if previous:
            sample_sets.append(previous.samples)
            for stream, stored in previous.features.summary.items():
                summary[stream] = l2_normalize(
                    stored + ADAPTATION_RATE * (summary.get(stream, stored) - stored)
                )
        return Reference(merge_sample_sets(sample_sets, MAX_CROPS), FeatureSet(summary, {}))

    gallery.queue_adaptation(person_id, build_reference)
