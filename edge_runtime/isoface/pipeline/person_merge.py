"""Gallery changes that need the models: merging two people, and importing an export."""

from dataclasses import replace
from datetime import datetime, timezone

from isoface.errors import IsofaceError
from isoface.gallery import Gallery, clean_name
from isoface.gallery.records import PersonRecord, PersonSamples
from isoface.gallery.validation import MAX_CONSENT_LENGTH
from isoface.pipeline.model_bundle import ModelBundle
from isoface.recognition import adaptation
from isoface.recognition.duplicates import check_duplicate, is_verified_mate
from isoface.recognition.reference import build_reference, create_probe, merge_sample_sets
from isoface.texture.coverage import compute_coverage
from isoface.types import EnrollReport, Person


class PersonMerger:
    def __init__(self, models: ModelBundle, gallery: Gallery, target_fpir: float) -> None:
        self._models, self._gallery, self._target_fpir = models, gallery, target_fpir

    def merge_people(self, name: str, into: str, force: bool, ignore_expiry: bool) -> Person:
        def build_record(source: PersonRecord, target: PersonRecord) -> PersonRecord:
            return self._merge_records(source, target, force, ignore_expiry)

        return self._gallery.merge_people(name, into, build_record)

    def import_person(
        self,
        samples: PersonSamples,
        name: str | None,
        merge: bool,
        force: bool,
        ignore_expiry: bool,
    ) -> EnrollReport:
        """The consent note, expiry and enrollment time are retained, under a new id."""
        person, learned = samples.person, samples.learned
        if person.expires and person.expires <= datetime.now(timezone.utc):
            raise IsofaceError(
                f"The record of {person.name} expired on {person.expires:%Y-%m-%d %H:%M} UTC; "
                "delete the export, and enroll them again if they agree."
            )

        name, duplicate_name = clean_name(person.name if name is None else name), None

        def build_record(existing: PersonRecord | None) -> PersonRecord:
            nonlocal duplicate_name
            if existing and not merge:
                raise IsofaceError(
                    f"A person is already enrolled as {existing.person.name!r}; import under "
                    "another name (--as), or into their record if they are one person (--merge)."
                )
            embedder, matcher = self._models.embedder, self._models.matcher
            enrolled = build_reference(embedder, [samples.enrolled])
            adapted = build_reference(embedder, [learned], learned=True) if learned else None
            imported, probes = PersonRecord(person, enrolled, adapted), [create_probe(enrolled)]
            # A merge has its own, stricter check.
            is_allowed = force or existing is not None
            duplicate_name = check_duplicate(
                name, probes, self._gallery, matcher, self._target_fpir, is_allowed
            )
            if existing:
                return self._merge_records(imported, existing, force, ignore_expiry)
            return imported

        stored = self._gallery.import_person(name, build_record)
        return EnrollReport(
            stored,
            accepted=person.samples,
            refused=[],
            coverage=compute_coverage(samples.enrolled.texture[..., 3].copy()),
            lookalike=duplicate_name,
        )

    def _merge_records(
        self, source: PersonRecord, target: PersonRecord, force: bool, ignore_expiry: bool
    ) -> PersonRecord:
        """The target, with the source's samples. It retains its id, name and expiry."""
        if not force:
            self._check_merge(source, target, ignore_expiry)
        consent = _join_consent_notes(target.person, source.person)
        embedder = self._models.embedder
        enrolled = build_reference(embedder, [source.enrolled.samples, target.enrolled.samples])
        learned = target.learned or source.learned
        if source.learned and target.learned:
            sample_sets = [source.learned.samples, target.learned.samples]
            samples = merge_sample_sets(sample_sets, adaptation.MAX_CROPS)
            learned = build_reference(embedder, [samples], learned=True)
        person = replace(
            target.person,
            enrolled_at=min(source.person.enrolled_at, target.person.enrolled_at),
            consent=consent,
        )
        return PersonRecord(person, enrolled, learned)

    def _check_merge(self, source: PersonRecord, target: PersonRecord, ignore_expiry: bool) -> None:
        first, second = source.enrolled, target.enrolled
        score = float(first.features.summary["crop"] @ second.features.summary["crop"])
        quality = min(max(crop.quality for crop in r.samples.crops) for r in (first, second))
        expires, target_expires = source.person.expires, target.person.expires
        failures, hint = [], "merge the other way round to keep that, or use ignore_expiry"
        if not is_verified_mate(self._models.calibration, score, quality):
            failures.append("the faces do not verify as one person")
            hint = "check the names, or force the merge"
        if expires and not (ignore_expiry or (target_expires and target_expires <= expires)):
            failures.append(f"it would outlast its expiry of {expires:%Y-%m-%d %H:%M} UTC")
        if failures:
            raise IsofaceError(
                f"The record of {source.person.name} was not merged into {target.person.name}, "
                f"as {' and '.join(failures)}; {hint}."
            )


def _join_consent_notes(target: Person, source: Person) -> str | None:
    first, second = target.consent, source.consent
    if not (first and second) or second in first:
        return first or second
    if len(joined := f"{first}; {second}") > MAX_CONSENT_LENGTH:
        raise IsofaceError(
            f"The consent notes of {source.name} and {target.name} total {len(joined)} characters, "
            f"over the limit of {MAX_CONSENT_LENGTH}; enroll one again with a shorter note first."
        )
    return joined
