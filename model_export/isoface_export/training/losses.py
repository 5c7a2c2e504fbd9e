"""The losses. Each takes (N, D) `embeddings`, (N, D) `teacher_embeddings` and (N,) `labels`."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

ARCFACE_SCALE, ARCFACE_MARGIN = 64.0, 0.5  # the margin is in radians


class DistillationLoss(nn.Module):
    """Cosine distance to the teacher's embedding of the same face in the source image."""

    def forward(self, embeddings: Tensor, teacher_embeddings: Tensor, labels: Tensor) -> Tensor:
        return (1 - functional.cosine_similarity(embeddings, teacher_embeddings)).mean()


class SoftmaxLoss(nn.Module):
    """`centers` (people, D) are the initial weights. The attribute's name is a checkpoint key."""

    def __init__(self, centers: Tensor) -> None:
        super().__init__()
        self.centres = nn.Parameter(centers)

    def compute_logits(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        return embeddings @ self.centres.T

    def forward(self, embeddings: Tensor, teacher_embeddings: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(self.compute_logits(embeddings, labels), labels)


def add_angular_margin(cosines: Tensor) -> Tensor:
    """cos(θ + m) of ArcFace (Deng et al., 2019), extended past π so that it stays monotonic."""
    angles = cosines.clamp(-1 + 1e-6, 1 - 1e-6).acos() + ARCFACE_MARGIN
    return torch.where(angles < math.pi, angles.cos(), cosines + math.cos(ARCFACE_MARGIN) - 1)


class ArcFaceLoss(SoftmaxLoss):
    def compute_logits(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        cosines = functional.normalize(embeddings) @ functional.normalize(self.centres).T
        targets = labels[:, None]
        return ARCFACE_SCALE * cosines.scatter(
            1, targets, add_angular_margin(cosines.gather(1, targets))
        )
