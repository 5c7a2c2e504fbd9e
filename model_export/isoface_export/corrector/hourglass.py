"""A small hourglass network, and the Wing loss."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from isoface.texture.correction import INPUT_SIZE, get_canonical_landmarks
from isoface.texture.uv_layout import MAP_SIZE

WIDTHS = (24, 40, 56)  # channel counts at grid sizes 28, 14 and 7
GRID_SIZE = INPUT_SIZE // 4
POOLING_SIGMA = 7.0  # texels; of the Gaussian that pools features around each canonical landmark
OFFSET_UNIT = 5.0  # texels
WING_WIDTH, WING_CURVATURE = 10.0, 2.0  # Feng et al.'s w and ε


def compute_wing_loss(errors: Tensor) -> Tensor:
    """Feng et al., 2018, elementwise: logarithmic for small errors, and linear beyond w."""
    magnitude = errors.abs()
    return WING_WIDTH * torch.log1p(magnitude.clamp(max=WING_WIDTH) / WING_CURVATURE) + (
        magnitude - WING_WIDTH
    ).clamp(min=0)


def _make_conv_block(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1
) -> nn.Sequential:
    convolution = nn.Conv2d(
        in_channels, out_channels, kernel_size, stride, (kernel_size - 1) // 2, bias=False
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


class Hourglass(nn.Module):
    """An encoder-decoder with stride 2 and a skip connection at each resolution."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        width, inner_width, *deeper_widths = widths
        self.down = _make_conv_block(width, inner_width, stride=2)
        self.inner = (
            Hourglass(widths[1:]) if deeper_widths else _make_conv_block(inner_width, inner_width)
        )
        self.narrow = nn.Conv2d(inner_width, width, 1)
        self.join = _make_conv_block(width, width)

    def forward(self, features: Tensor) -> Tensor:
        coarse = self.narrow(self.inner(self.down(features)))
        merged: Tensor = self.join(features + functional.interpolate(coarse, scale_factor=2.0))
        return merged


class LandmarkNetwork(nn.Module):
    """Maps (N, 3, 112, 112) inputs to (N, 68, 2) offsets in texels from the canonical landmarks.

    Each landmark is near its canonical position, so features pooled there replace a heat map.
    """

    reading: Tensor

    def __init__(self) -> None:
        super().__init__()
        width, landmark_count = WIDTHS[0], len(get_canonical_landmarks())
        self.stem = _make_conv_block(3, width, kernel_size=6, stride=4)
        self.position = nn.Parameter(torch.zeros(1, width, GRID_SIZE, GRID_SIZE))
        self.body = nn.Sequential(_make_conv_block(width, width), Hourglass(WIDTHS))
        self.own = nn.Parameter(torch.randn(landmark_count, width, 2) * 0.1 / math.sqrt(width))
        # Fit errors are spatially smooth, so a linear layer couples the landmarks' offsets.
        self.shared = nn.Linear(2 * landmark_count, 2 * landmark_count)
        nn.init.zeros_(self.shared.weight)
        nn.init.zeros_(self.shared.bias)

        centers = (
            np.indices((GRID_SIZE, GRID_SIZE))[::-1].reshape(2, -1).T + 0.5
        ) * MAP_SIZE / GRID_SIZE - 0.5
        squared_distances = ((get_canonical_landmarks()[:, None] - centers) ** 2).sum(axis=2)
        logits = torch.tensor(-squared_distances / (2 * POOLING_SIGMA**2), dtype=torch.float32)
        self.register_buffer("reading", torch.where(logits > -8, logits, -math.inf).softmax(1))

    def forward(self, inputs: Tensor) -> Tensor:
        features = self.body(self.stem(inputs) + self.position)
        pooled = self.reading @ features.flatten(2).transpose(1, 2)
        local_offsets = (pooled.unsqueeze(3) * self.own).sum(dim=2).flatten(1)
        offsets: Tensor = OFFSET_UNIT * (local_offsets + self.shared(local_offsets))
        return offsets.reshape(-1, len(self.own), 2)
