"""Random changes to a gallery, and its expected state after each change."""

import io
import multiprocessing
import re
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import numpy as np

from isoface.archives.backup import Backup, write_backup
from isoface.archives.restore import restore_backup
from isoface.gallery import Gallery
from isoface.gallery.records import FeatureSet, Reference
from support.archives import make_full_size_reference
from support.records import read_directory_bytes, store_learned

MODEL_ID = "soak"
COMMON_OPERATIONS = (
    "enroll",
    "enroll",
    "enroll",
    "learn",
    "learn",
    "forget",
    "forget",
    "rename",
    "merge",
)
MAX_PEOPLE = 8


@cache
def _make_noise_reference():
    """Noise is incompressible, so it occupies more pages than a real face."""
    base, rng = make_full_size_reference(1), np.random.default_rng(0)
    crop = replace(base.samples.crops[0], image=rng.integers(0, 256, (112, 112, 3), "u1"))
    texture = rng.integers(0, 256, (224, 224, 4), "u1")
    return replace(base, samples=replace(base.samples, crops=(crop,), texture=texture))


def make_tagged_reference(tag):
    """Return a reference with `tag` encoded in both its summary and its samples."""
    samples, features = _make_noise_reference().samples, _make_noise_reference().features
    crops = (replace(samples.crops[0], quality=tag / 2**20),)
    summary = {**features.summary, "crop": np.full(16, tag, np.float32)}
    return Reference(replace(samples, crops=crops), FeatureSet(summary, features.detail))


def read_tags(gallery):
    """Return the enrolled tag and the learned tag (0 if none) by name."""
    gallery.refresh()
    index, tags = gallery.index, {}
    for row, name in enumerate(index.names):
        tags[name] = tuple(
            int(matrices["crop"][row, 0]) for matrices in (index.enrolled, index.learned)
        )
        person_samples = gallery.read_samples(name)
        sample_sets = person_samples.enrolled, person_samples.learned
        assert (
            tuple(samples.crops[0].quality * 2**20 if samples else 0 for samples in sample_sets)
            == tags[name]
        )
    return tags


def assert_file_state(path, state):
    """The file is valid, matches `state`, and contains the bytes of no other name."""
    with Gallery(path, MODEL_ID) as gallery:
        gallery.check_file()
        assert gallery.find_corrupt_people() == {}
        assert read_tags(gallery) == state
    stored_names = re.findall(rb"Visitor-[0-9a-f]{16}", read_directory_bytes(path))
    assert {name.decode() for name in stored_names} == state.keys()


def create_backup(gallery):
    write_backup(gallery, file := io.BytesIO())
    return file.getvalue()


def generate_changes(rng, state, change_count, kinds=COMMON_OPERATIONS, backup=None):
    """Yield each change and the resulting state. `backup` is the (bytes, state) to restore."""
    for _ in range(change_count):
        state, tag = dict(state), rng.randrange(1, 2**20)
        kind = rng.choice(kinds) if len(state) > 1 else "enroll"
        name, target = rng.sample(sorted(state), 2) if len(state) > 1 else (None, None)
        new_name = f"Visitor-{rng.getrandbits(64):016x}"
        if kind == "enroll":
            name = name if name and (len(state) >= MAX_PEOPLE or tag % 3 == 0) else new_name
            state[name], change = (tag, state.get(name, (0, 0))[1]), (name, tag)
        elif kind == "learn":
            state[name], change = (state[name][0], tag), (name, tag)
        elif kind == "forget":
            change = (name,)
            del state[name]
        elif kind == "rename":
            state[new_name], change = state.pop(name), (name, new_name)
        elif kind == "merge":
            state[target], change = state.pop(name), (name, target)
        else:
            change, state = backup[:1], backup[1]
        yield (kind, *change), state


def apply_change(gallery, path, change):
    """Return False if a learned reference could not be stored."""
    match change:
        case "enroll", name, tag:
            gallery.enroll_person(name, lambda _: make_tagged_reference(tag))
        case "learn", name, tag:
            return store_learned(
                gallery, gallery.get_person(name).person_id, make_tagged_reference(tag)
            )
        case "forget", name:
            gallery.forget_person(name)
        case "rename", name, new_name:
            gallery.rename_person(name, new_name)
        case "merge", name, into:
            gallery.merge_people(
                name, into, lambda source, target: replace(source, person=target.person)
            )
        case "restore", data:
            restore_backup(Backup(io.BytesIO(data), "The backup"), path, None, force=True)
    return True


def _run_writer(path, changes, pipe):
    with Gallery(path, MODEL_ID) as gallery:
        _make_noise_reference()
        pipe.send("ready")
        for done_count, change in enumerate(changes, 1):
            while not apply_change(gallery, path, change):
                pass  # another process held the lock
            pipe.send(done_count)


@contextmanager
def start_writer_process(path, changes):
    """Yield a process that applies `changes`, and the pipe on which it acknowledges each one."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["isoface.archives.restore", "pytest"])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run_writer, args=(path, changes, sender))
    process.start()
    sender.close()
    try:
        assert receiver.recv() == "ready"
        yield process, receiver
    finally:
        process.kill()
        process.join()
        receiver.close()
