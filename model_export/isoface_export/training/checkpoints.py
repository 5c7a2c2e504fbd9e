"""The run directory and its single checkpoint, which is replaced atomically."""

import pickle
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import torch

from isoface.errors import IsofaceError
from isoface.utils.atomic_files import write_atomically
from isoface_export.training.curves import History
from isoface_export.training.validation import ValidationMetrics
from isoface_export.workspace import lock_directory

MARKER_FILE = ".isoface-run"
CHECKPOINT_FILE = "checkpoint.pt"


@contextmanager
def lock_run_directory(directory: Path) -> Iterator[None]:
    """Create `directory` with owner-only permissions, and lock it against other runs."""
    unrecognized = f"{directory} is not a training run directory; choose another --work."
    locked = f"Another run is using {directory}; choose another --work."
    with lock_directory(
        directory, MARKER_FILE, unrecognized_message=unrecognized, locked_message=locked
    ):
        for stale_path in directory.glob(".partial-*"):  # left by a killed run
            shutil.rmtree(stale_path)
        yield


@dataclass(frozen=True)
class CheckpointStore:
    directory: Path
    fingerprint: Mapping[str, Any]  # must match the checkpoint's for the run to resume

    def save_state(self, trainer_state: dict[str, Any], history: History) -> None:
        validations = {step: astuple(metrics) for step, metrics in history.validations.items()}
        content = {
            "run": self.fingerprint,
            "learner": trainer_state,
            "history": (history.losses, validations),
        }
        with (
            write_atomically(self.directory / CHECKPOINT_FILE) as temporary_path,
            temporary_path.open("wb") as file,
        ):
            torch.save(content, file)

    def load_state(self) -> tuple[dict[str, Any], History] | None:
        if not (path := self.directory / CHECKPOINT_FILE).exists():
            return None
        try:
            content = torch.load(path, "cpu", weights_only=True)
            fingerprint, trainer_state, (losses, validations) = (
                content[k] for k in ("run", "learner", "history")
            )
        except (RuntimeError, OSError, EOFError, KeyError, pickle.UnpicklingError):
            raise IsofaceError(f"{path} is corrupt; delete it to restart training.") from None
        for key, value in self.fingerprint.items():
            if fingerprint.get(key) != value:
                raise IsofaceError(
                    f"{path} is from a run that differs in its {key.replace('_', ' ')} "
                    f"({fingerprint.get(key)}, now {value}); delete it, or choose another --work."
                )
        return trainer_state, History(
            losses, {k: ValidationMetrics(*v) for k, v in validations.items()}
        )
