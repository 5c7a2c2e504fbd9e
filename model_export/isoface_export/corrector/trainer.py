"""The corrector's training loop and ONNX export."""

import io
import warnings
from collections.abc import Sequence
from functools import cache

import numpy as np
import onnx
import torch
from torch import Tensor
from tqdm import trange

from isoface.geometry.mesh import IBUG_68
from isoface.geometry.shape_model import load_topology
from isoface.texture.correction import INPUT_SIZE, get_canonical_landmarks, make_corrector_input
from isoface.utils.array_types import FloatArray, IntArray
from isoface_export.corrector.augmentation import degrade_face
from isoface_export.corrector.faces import FittedFace, synthesize_faces
from isoface_export.corrector.hourglass import LandmarkNetwork, compute_wing_loss
from isoface_export.corrector.perturbation import make_perturbed_map

# Generating a sample costs more than training on it, so each is used four times on average.
BATCH_SIZE, NEW_SAMPLES_PER_STEP = 32, 8
SAMPLE_BUFFER_SIZE = 4000
LEARNING_RATE, WEIGHT_DECAY = 5e-3, 0.05
MAX_STRENGTH = 1.5  # the range starts at 0, so that a correct map stays unchanged
OCCLUDED_WEIGHT = 0.1  # loss weight that keeps occluded landmarks near their canonical positions
REAL_FRACTION, MAX_SYNTHETIC_COUNT = 0.4, 3000

Sample = tuple[FloatArray, FloatArray, FloatArray]  # the input, (68, 2) offsets and (68,) weights


@cache
def _get_mirror_indices() -> IntArray:
    return np.array(
        [IBUG_68.index(vertex) for vertex in load_topology().mirror_indices[list(IBUG_68)]]
    )


def make_sample(face: FittedFace, rng: np.random.Generator) -> Sample:
    face = degrade_face(face, rng) if rng.random() < 0.85 else face
    texture, landmarks, visible = make_perturbed_map(face, rng.uniform(0, MAX_STRENGTH), rng)
    weights = np.where(visible, 1, OCCLUDED_WEIGHT).astype(np.float32)
    return (
        make_corrector_input(texture).astype(np.float16),
        landmarks - get_canonical_landmarks(),
        weights,
    )


def mirror_sample(sample: Sample) -> Sample:
    inputs, offsets, weights = sample
    return (
        inputs[..., ::-1],
        offsets[_get_mirror_indices()] * np.array([-1, 1], "f4"),
        weights[_get_mirror_indices()],
    )


def train_corrector(
    faces: Sequence[FittedFace], step_count: int, seed: int
) -> tuple[LandmarkNetwork, list[float]]:
    """Returns the network and the loss of each step."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    synthetic_faces = synthesize_faces(faces, min(step_count, MAX_SYNTHETIC_COUNT), rng)
    network = LandmarkNetwork().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, step_count, pct_start=0.15
    )
    samples: list[Sample] = []
    losses = []
    for _ in (progress := trange(step_count, desc="Training", disable=None, leave=False)):
        for _ in range(NEW_SAMPLES_PER_STEP):
            pool = faces if rng.random() < REAL_FRACTION else synthetic_faces
            samples.append(make_sample(pool[int(rng.integers(len(pool)))], rng))
        del samples[:-SAMPLE_BUFFER_SIZE]
        inputs, offsets, weights = _sample_batch(samples, rng)
        loss = (compute_wing_loss(network(inputs) - offsets) * weights[..., None]).mean()
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        scheduler.step()
        losses.append(loss.item())
        progress.set_postfix(loss=f"{np.mean(losses[-50:]):.2f}", refresh=False)
    return network.eval(), losses


def _sample_batch(samples: Sequence[Sample], rng: np.random.Generator) -> tuple[Tensor, ...]:
    batch = [samples[index] for index in rng.integers(len(samples), size=BATCH_SIZE)]
    batch[::2] = map(mirror_sample, batch[::2])
    inputs, *targets = (torch.from_numpy(np.stack(part)) for part in zip(*batch, strict=True))
    return inputs.to(torch.float32, memory_format=torch.channels_last), *targets


def export_onnx(network: LandmarkNetwork, attribution: str) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the newer exporter would need onnxscript
        torch.onnx.export(
            network,
            (torch.zeros(1, 3, INPUT_SIZE, INPUT_SIZE),),
            buffer,  # type: ignore[arg-type]
            input_names=["map"],
            output_names=["offsets"],
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    model.doc_string = attribution
    return bytes(model.SerializeToString())
