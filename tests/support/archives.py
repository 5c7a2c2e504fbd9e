"""Synthetic references with production image sizes, and helpers that edit a zip."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np

from isoface.gallery.records import VIEWS, Crop, FeatureSet, Reference, SampleSet
from isoface.geometry.shape_model import load_default_shape_model
from isoface.recognition.embedder import l2_normalize

FORMAT_1 = Path(__file__).parents[1] / "archives/format1"


def embed_samples(samples, learned=False, dimension=16):
    """Return a random embedding, seeded by the first crop's yaw."""
    embedding = l2_normalize(
        np.random.default_rng(int(samples.crops[0].yaw)).normal(size=dimension)
    )
    detail = {"views": np.tile(embedding, (len(VIEWS), 1)), "trust": np.ones(1)}
    return FeatureSet({"crop": embedding, "normalized": embedding}, detail)


def make_full_size_reference(seed):
    crop = Crop(np.full((112, 112, 3), seed, np.uint8), seed, 0, 1)
    texture = np.full((224, 224, 4), seed, np.uint8)
    samples = SampleSet((crop,), texture, load_default_shape_model().mean)
    return Reference(samples, embed_samples(samples))


def read_members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def create_zip(files, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, data in files.items():
            if data is not None:
                archive.writestr(name, data)
    return file.getvalue()


def replace_manifest_field(data, path, value):
    """Return the archive `data` with the manifest field at `path` set to `value`."""
    files = read_members(data)
    [name] = [name for name in files if name.endswith(".json")]
    manifest = parent = json.loads(files[name])
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return create_zip(files | {name: json.dumps(manifest)})
