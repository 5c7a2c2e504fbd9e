"""The network, loss and optimizer of a run, and a single training step."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from isoface.errors import IsofaceError
from isoface.recognition.embedder import l2_normalize
from isoface.utils.array_types import FloatArray, ImageArray
from isoface_export.training.distributed import DistributedContext
from isoface_export.training.onnx_module import GraphNetwork
from isoface_export.training.recipes import Recipe

WARMUP_FRACTION = 0.08  # of the steps
CPU_CHUNK_SIZE, GPU_CHUNK_SIZE = 4, 64  # images per forward pass; more would exceed a CPU's cache
MIN_PARAMETER_RMS = 1e-2  # gives an all-zero tensor a nonzero learning rate

FloatOrArray = TypeVar("FloatOrArray", float, FloatArray)


def compute_lr_factor(step: int, step_count: int) -> float:
    """The learning rate multiplier: linear warmup and linear decay."""
    return min((step + 1) / max(WARMUP_FRACTION * step_count, 1), 1) * (1 - step / step_count)


def _require_finite(values: FloatOrArray) -> FloatOrArray:
    if not np.isfinite(values).all():
        raise IsofaceError(
            "Training produced non-finite values; "
            "lower --learning-rate, or pass --no-mixed-precision."
        )
    return values


class _NetworkWithLoss(nn.Module):
    """One module, so that DistributedDataParallel synchronizes the gradients of both."""

    def __init__(
        self, network: GraphNetwork, loss: nn.Module, autocast_dtype: torch.dtype | None
    ) -> None:
        super().__init__()
        self.network, self.loss, self._autocast_dtype = network, loss, autocast_dtype

    def forward(self, images: Tensor, teacher_embeddings: Tensor, labels: Tensor) -> Any:
        with torch.autocast(
            images.device.type, self._autocast_dtype, enabled=self._autocast_dtype is not None
        ):
            embeddings = self.network(images)
        return self.loss(embeddings, teacher_embeddings, labels)  # angles near 0 need float32


def _select_autocast_dtype(device: torch.device) -> torch.dtype:
    lacks_bfloat16 = device.type == "cuda" and torch.cuda.get_device_capability(device) < (8, 0)
    return torch.float16 if lacks_bfloat16 else torch.bfloat16


def _make_param_group(tensor: Tensor, recipe: Recipe) -> dict[str, Any]:
    # Pretrained layers differ 100-fold in magnitude, so each learning rate is scaled by the RMS.
    rms = max(float(tensor.detach().square().mean().sqrt()), MIN_PARAMETER_RMS)
    return {
        "params": [tensor],
        "peak": recipe.learning_rate * (1 if recipe.from_scratch else rms),
        "weight_decay": recipe.weight_decay if tensor.ndim > 1 else 0.0,
    }


class Trainer:
    def __init__(
        self,
        network: GraphNetwork,
        loss: nn.Module,
        recipe: Recipe,
        context: DistributedContext,
        *,
        mixed_precision: bool,
    ) -> None:
        self.network, self._context = network, context
        autocast_dtype = _select_autocast_dtype(context.device) if mixed_precision else None
        self._module = _NetworkWithLoss(network, loss, autocast_dtype).to(context.device)
        self._parallel_module: nn.Module = self._module
        if context.world_size > 1:
            self._parallel_module = nn.parallel.DistributedDataParallel(self._module)
        groups = [_make_param_group(tensor, recipe) for tensor in self._module.parameters()]
        self._optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
        self._scaler = torch.GradScaler(
            context.device.type, enabled=autocast_dtype == torch.float16
        )
        on_cpu = context.device.type == "cpu"
        self._inference_chunk_size = CPU_CHUNK_SIZE if on_cpu else GPU_CHUNK_SIZE
        # Batch statistics need the entire batch in one forward pass.
        self._training_chunk_size = (
            CPU_CHUNK_SIZE if on_cpu and not recipe.from_scratch else recipe.batch_size
        )

    def train_step(self, batch: Sequence[Tensor], lr_factor: float) -> float:
        """Train on this rank's shard of a batch, at `lr_factor` times the peak learning rate."""
        self._module.train()
        self._optimizer.zero_grad()
        total_loss = torch.zeros((), device=self._context.device)
        parts = (
            torch.split(part.to(self._context.device), self._training_chunk_size) for part in batch
        )
        for chunk in zip(*parts, strict=True):
            loss = self._parallel_module(*chunk) * len(chunk[0]) / len(batch[0])
            torch.autograd.backward(self._scaler.scale(loss))
            total_loss += loss.detach()
        for group in self._optimizer.param_groups:
            group["lr"] = lr_factor * group["peak"]
        self._scaler.step(self._optimizer)
        self._scaler.update()
        return _require_finite(self._context.reduce_mean(total_loss))

    @torch.no_grad()
    def embed_images(self, images: Iterable[ImageArray]) -> FloatArray:
        """(N, D) L2-normalized float32 embeddings."""
        self._module.eval()
        remaining, embeddings = iter(images), []
        while chunk := [*islice(remaining, self._inference_chunk_size)]:
            batch = torch.from_numpy(np.stack(chunk)).to(self._context.device)
            embeddings.append(self.network(batch).cpu().numpy())
        return l2_normalize(_require_finite(np.concatenate(embeddings)))

    def get_state(self) -> dict[str, Any]:
        return {name: component.state_dict() for name, component in self._get_components().items()}

    def restore_state(self, state: dict[str, Any]) -> None:
        for name, component in self._get_components().items():
            if state[name]:  # only float16 has scaler state, and a run may resume on another device
                component.load_state_dict(state[name])

    def _get_components(self) -> dict[str, Any]:
        """By checkpoint key."""
        return {"weights": self._module, "optimiser": self._optimizer, "scaler": self._scaler}
