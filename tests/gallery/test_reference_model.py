"""Model-based test: random operations through two connections must match a dict."""

import tempfile
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from isoface.errors import IsofaceError
from isoface.gallery import Gallery
from support.records import (
    HOUR,
    FakeClock,
    compute_summary,
    make_builder,
    make_reference,
    read_directory_bytes,
    read_reference,
    store_learned,
)

pytestmark = pytest.mark.usefixtures("disabled_fsync")

NAMES = ["<Ada>", "<Ben>", "<李雷>"]
names, gallery_indices, seeds = st.sampled_from(NAMES), st.integers(0, 1), st.integers(0, 99)


@dataclass
class ExpectedPerson:
    person_id: str
    seeds: list = field(default_factory=list)
    learned: int | None = None
    expires: datetime | None = None


def get_index_rows(index):
    if not index.names:
        return []
    assert dict(index.row_by_id) == {
        person_id: row for row, person_id in enumerate(index.person_ids)
    }
    embeddings = index.enrolled["crop"].tolist(), index.learned["crop"].tolist()
    return sorted(zip(index.names, index.person_ids, *embeddings, strict=True))


class TwoConnections(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()
        self.path = Path(self.directory.name) / "people.db"
        self.clock = FakeClock()
        self.galleries = [Gallery(self.path, "old", now=self.clock) for _ in range(2)]
        self.people, self.snapshots = {}, []

    def teardown(self):
        for gallery in self.galleries:
            gallery.close()
        self.directory.cleanup()

    @rule(
        gallery_index=gallery_indices, name=names, seed=seeds, hours=st.sampled_from([0, 0, 1, 3])
    )
    def enroll_person(self, gallery_index, name, seed, hours):
        expires = self.clock.time + hours * HOUR if hours else None
        person = self.galleries[gallery_index].enroll_person(
            name, make_builder(seed), expires=expires
        )
        expected = self.people.setdefault(name, ExpectedPerson(person.person_id))
        expected.seeds.append(seed)
        expected.expires = expires or expected.expires
        assert (person.samples, person.expires) == (len(expected.seeds), expected.expires)

    @rule(gallery_index=gallery_indices, name=names, seed=seeds)
    def store_learned(self, gallery_index, name, seed):
        expected = self.people.get(name, ExpectedPerson("nobody"))
        stored = store_learned(
            self.galleries[gallery_index], expected.person_id, make_reference(seed)
        )
        assert stored == (name in self.people)
        expected.learned = seed

    @rule(gallery_index=gallery_indices, name=names)
    def drop_learned(self, gallery_index, name):
        if name in self.people:
            self.galleries[gallery_index].drop_learned(name)
            self.people[name].learned = None

    @rule(gallery_index=gallery_indices, old=names, new=names)
    def rename_person(self, gallery_index, old, new):
        if old in self.people and (new == old or new not in self.people):
            self.galleries[gallery_index].rename_person(old, new)
            self.people[new] = self.people.pop(old)
        else:
            with pytest.raises(IsofaceError):
                self.galleries[gallery_index].rename_person(old, new)

    @rule(gallery_index=gallery_indices, name=names)
    def forget_person(self, gallery_index, name):
        if self.people.pop(name, None):
            self.galleries[gallery_index].forget_person(name)

    @rule()
    def advance_one_hour(self):
        self.clock.time += HOUR
        self.people = {
            name: person
            for name, person in self.people.items()
            if not person.expires or person.expires > self.clock.time
        }

    @rule()
    def reopen_gallery(self):
        self.galleries[1].close()
        self.galleries[1] = Gallery(self.path, "old", now=self.clock)

    @rule()
    def check_lagging_connection(self):
        self.assert_matches_model(self.galleries[1])

    @invariant()
    def check_live_connection(self):
        self.assert_matches_model(self.galleries[0])
        on_disk = read_directory_bytes(self.path)
        assert {name for name in NAMES if name.encode() in on_disk} == set(self.people)
        assert all(
            get_index_rows(index) == expected_rows for index, expected_rows in self.snapshots
        )

    def assert_matches_model(self, gallery):
        gallery.refresh()
        expected = []
        for name, person in sorted(self.people.items()):
            learned = [0] * 8 if person.learned is None else compute_summary(person.learned)
            expected.append((name, person.person_id, compute_summary(person.seeds[-1]), learned))
            detail = make_reference(person.seeds[-1]).features.detail["poses"]
            assert gallery.get_detail(person.person_id)["poses"].tolist() == detail.tolist()
            reference = read_reference(gallery, person.person_id, learned=True)
            assert (reference and reference.samples.crops[0].yaw) == person.learned
        assert get_index_rows(gallery.index) == expected
        assert tuple(person.name for person in gallery.list_people()) == gallery.index.names
        self.snapshots.append((gallery.index, expected))


TestTwoConnections = TwoConnections.TestCase
TestTwoConnections.settings = settings(
    max_examples=40, stateful_step_count=40, deadline=None, derandomize=True, database=None
)
