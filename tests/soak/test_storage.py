"""The gallery under SIGKILL, on a full disk, and shared by processes."""

import io
import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from isoface.archives.backup import Backup
from isoface.gallery import Gallery
from support.gallery_writer import (
    COMMON_OPERATIONS,
    MODEL_ID,
    apply_change,
    assert_file_state,
    create_backup,
    generate_changes,
    read_tags,
    start_writer_process,
)
from support.small_disk import run_on_small_disk


@pytest.fixture
def path(tmp_path):
    return tmp_path / "people.db"


def test_acknowledged_changes_survive_sigkill_at_random_times(path, soak_value):
    rng, counts = random.Random(0), Counter()
    with Gallery(path, MODEL_ID) as gallery:
        for change, state in generate_changes(rng, {}, 3, ["enroll"]):  # noqa: B007
            apply_change(gallery, path, change)
        backup = create_backup(gallery), state
        for _ in range(soak_value(8, 200)):
            changes, states = zip(
                *generate_changes(rng, state, 200, (*COMMON_OPERATIONS, "restore"), backup),
                strict=True,
            )
            with start_writer_process(path, changes) as (process, pipe):
                # The delay scales with the time per change, so it is independent of disk speed.
                start_time, done_count = time.monotonic(), 0
                for _ in range(rng.randint(1, 4)):
                    done_count = pipe.recv()
                time.sleep(
                    rng.uniform(0, 2) * min((time.monotonic() - start_time) / done_count, 0.5)
                )
                process.kill()
                process.join()
                assert process.exitcode == -signal.SIGKILL
                with suppress(EOFError):
                    while True:
                        done_count = pipe.recv()
            counts.update({"acknowledged": done_count, f"killed in {changes[done_count][0]}": 1})
            counts["left a journal"] += Path(f"{path}-journal").exists()
            if rng.random() < 0.5:  # otherwise the already open connection recovers the journal
                Gallery(path).close()
            state = read_tags(gallery)
            assert state in states[done_count - 1 : done_count + 1]
            assert_file_state(path, state)
    print(dict(sorted(counts.items())))


def test_two_writers_and_concurrent_backups_stay_consistent(path, soak_value):
    plans = [
        list(generate_changes(random.Random(seed), {}, soak_value(25, 1000))) for seed in (1, 2)
    ]
    histories = [{frozenset(), *(frozenset(state) for _, state in changes)} for changes in plans]
    names_by_writer = [frozenset().union(*history) for history in histories]
    backup_count = 0
    with ExitStack() as stack:
        reader = stack.enter_context(Gallery(path, MODEL_ID))
        writers = [
            stack.enter_context(start_writer_process(path, [c for c, _ in changes]))
            for changes in plans
        ]
        while any(process.is_alive() for process, _ in writers):
            for _, pipe in writers:
                with suppress(EOFError):
                    while pipe.poll(0.002):
                        pipe.recv()
                        reader.refresh()
            backup_names = {
                p.name for p in Backup(io.BytesIO(create_backup(reader)), "The backup").people
            }
            for names, history in zip(names_by_writer, histories, strict=True):
                assert names & backup_names in history
            backup_count += 1
        assert [process.exitcode for process, _ in writers] == [0, 0]
        state = plans[0][-1][1] | plans[1][-1][1]
        assert read_tags(reader) == state
    assert_file_state(path, state)
    print(f"{sum(map(len, plans))} changes, {backup_count} backups")


def test_gallery_operations_on_full_disk(tmp_path, soak_value):
    run_on_small_disk(tmp_path, 12, "-m", "soak.full_disk", tmp_path, str(soak_value(30, 1000)))
