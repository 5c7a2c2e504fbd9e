"""Small synthetic references, and child processes that write them."""

import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np

from isoface.gallery.codec import decode_reference
from isoface.gallery.records import Crop, FeatureSet, Reference, SampleSet

HOUR = timedelta(hours=1)


class FakeClock:
    def __init__(self):
        self.time = datetime(2030, 1, 1, tzinfo=timezone.utc)

    def __call__(self):
        return self.time


def embed_old(samples, learned=False):
    values = samples.shape.ravel()
    return FeatureSet({"crop": values[:8], "normalized": values[8:12]}, {"poses": values[12:24]})


def embed_new(samples, learned=False):
    values = -samples.shape.ravel()
    return FeatureSet({"crop": values[:6]}, {"poses": values[6:12].reshape(2, 3)})


def make_reference(seed, size=8, crop_count=1):
    rng = np.random.default_rng(seed)
    images = rng.integers(0, 256, (crop_count, size, size, 3), np.uint8)
    texture = rng.integers(0, 256, (size, size, 4), np.uint8)
    texture[: size // 2, :, 3] = 0
    samples = SampleSet(
        tuple(Crop(image, float(seed), -0.1, 0.9) for image in images),
        texture,
        rng.normal(size=(8, 3)).astype(np.float32),
    )
    return Reference(samples, embed_old(samples))


def make_builder(seed, size=8):
    """Return a `build` callback that appends one crop, whose yaw is `seed`."""

    def append_crop(existing):
        new = make_reference(seed, size)
        crops = (existing.samples.crops if existing else ()) + new.samples.crops
        return Reference(SampleSet(crops, new.samples.texture, new.samples.shape), new.features)

    return append_crop


def store_learned(gallery, person_id, reference):
    """Run one adaptation to completion. Return whether the index then contains `reference`."""
    gallery.flush()  # a pending adaptation of this person would suppress the new one
    gallery.queue_adaptation(person_id, lambda _: reference)
    gallery.flush()
    index = gallery.index
    return person_id in index.row_by_id and np.array_equal(
        index.learned["crop"][index.row_by_id[person_id]], reference.features.summary["crop"]
    )


def read_reference(gallery, person_id, learned=False):
    with gallery.open_snapshot() as (_, all_people):
        for stored in all_people:
            reference = stored.learned if learned else stored.enrolled
            if reference and stored.person.person_id == person_id:
                return decode_reference(reference)
    return None


def compute_summary(seed, embed=embed_old):
    return embed(make_reference(seed).samples).summary["crop"].tolist()


def read_directory_bytes(path):
    return b"".join(file.read_bytes() for file in path.parent.iterdir())


@contextmanager
def run_child_process(path, script):
    """Run `script` with `gallery` open on `path`. Synchronize with it through stdin and stdout."""
    preamble = (
        "import sys; from pathlib import Path; from support.records import *\n"
        "from isoface.gallery import Gallery\n"
        "path = Path(sys.argv[1]); gallery = Gallery(path, 'old')\n"
    )
    search_path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    with subprocess.Popen(
        [sys.executable, "-u", "-c", preamble + textwrap.dedent(script), str(path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": search_path},
    ) as process:
        try:
            yield process
        finally:
            process.kill()
