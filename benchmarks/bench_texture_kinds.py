"""Reproduce Table 1 of Danner et al. (2020) with the fast recipe, and print it in Markdown.

DATASET is a data set of all four kinds, built with --folds 1-3. DATA holds lfw/ and cfp/. WORK
caches the training runs and the test texture maps, so that an interrupted call can be resumed.

Every row is trained on the same number of examples. Each test image yields one texture map:
corrected for the row that was trained only on corrected maps, and uncorrected for the others.
"""

import argparse
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch

from bench_accuracy import format_percent, print_row
from isoface import IsofaceError
from isoface.backends.graph_optimization.prelu import rewrite_prelus
from isoface.backends.onnx_runner import OnnxRunner
from isoface.recognition.embedder import l2_normalize
from isoface.settings import Settings
from isoface.texture.correction import Corrector
from isoface.texture.rendering import inpaint_texture
from isoface.utils.array_types import FloatArray, ImageArray, MaskArray
from isoface.utils.atomic_files import write_atomically
from isoface.utils.hashing import hash_values
from isoface_calibration.evaluation.datasets import VerificationPair, load_cfp_pairs, load_lfw_pairs
from isoface_calibration.evaluation.image_loading import show_progress
from isoface_calibration.evaluation.metrics import (
    NO_FACE_SCORE,
    bootstrap_interval,
    cross_validate_pairs,
    estimate_rate,
)
from isoface_export.dataset.files import read_image, write_image
from isoface_export.dataset.mapper import Mapper
from isoface_export.dataset.reader import Dataset
from isoface_export.training.distributed import DistributedContext
from isoface_export.training.loop import RuntimeConfig
from isoface_export.training.recipes import RECIPES
from isoface_export.training.run import train_network
from isoface_export.training.student import build_student_graph

PAPER_RESULTS = {  # accuracy on LFW, and verification rate on IJB-A
    "A": (97.7, 73.3),
    "B": (96.8, 68.7),
    "C": (97.0, 69.5),
    "D": (98.0, 75.1),
    "AB": (98.1, 79.4),
    "ABC": (98.1, 83.3),
    "ABCD": (98.4, 87.3),
}
FIRST_TEST_FOLD = 3  # zero-based
CPU_CONTEXT = DistributedContext(torch.device("cpu"))


@dataclass(frozen=True)
class TextureEvaluator:
    mapper: Mapper
    cache_directory: Path

    def load_texture(self, image_path: Path) -> ImageArray | None:
        path = self.cache_directory / f"{hash_values(image_path.resolve())}.png"
        if not path.exists():
            mapped = self.mapper.map(image_path)
            write_image(path, mapped.texture if mapped else np.zeros((1, 1, 4), np.uint8))
        return texture if len(texture := read_image(path)) > 1 else None

    def evaluate_pairs(
        self, network_path: Path, pairs: Sequence[VerificationPair], *, corrected: bool
    ) -> MaskArray:
        """Whether each pair is classified correctly by its raw cosine similarity."""
        path = network_path.with_name(f"scores-{hash_values(pairs)}.npy")
        if not path.exists():
            runner, corrector = OnnxRunner(network_path, thread_count=1), Corrector()
            embeddings: dict[Path, FloatArray] = {}
            for image_path in show_progress(
                sorted({image_path for pair in pairs for image_path in pair[:2]}), "images"
            ):
                if (texture := self.load_texture(image_path)) is not None:
                    inpainted = inpaint_texture(
                        corrector.correct(texture) if corrected else texture
                    )
                    (output,) = runner.run({"panels": inpainted[None].astype(np.float32)}).values()
                    embeddings[image_path] = l2_normalize(output[0])
            scores = [
                embeddings[first] @ embeddings[second]
                if first in embeddings and second in embeddings
                else NO_FACE_SCORE
                for first, second, *_ in pairs
            ]
            with write_atomically(path) as temporary_path:
                np.save(temporary_path, np.array(scores))
        is_mated, folds = (
            np.array([pair.is_mated for pair in pairs]),
            np.array([pair.fold for pair in pairs]),
        )
        return cross_validate_pairs(np.load(path), is_mated, folds)


def prepare_network(
    kinds: str, dataset: Dataset, mapper: Mapper, epochs: float, work_directory: Path
) -> Path:
    """Trains the network unless it is cached. Empty `kinds` gives the untrained network."""
    run_directory, models = work_directory / f"{kinds or 'untrained'}-{epochs:g}", mapper.models
    if not (path := run_directory / "network.onnx").exists():
        if kinds:
            recipe, runtime = (
                RECIPES["fast"].with_overrides(kinds=kinds, epochs=epochs),
                RuntimeConfig(CPU_CONTEXT),
            )
            trained = train_network(
                dataset, models, recipe, runtime, run_directory, cache_directory=work_directory
            )
            graph = trained.trainer.network.to_graph()
        else:
            embedder, spec = (
                onnx.load(models.pack.graph("embedder")),
                models.pack.models["embedder"],
            )
            graph = build_student_graph(embedder, spec.input_size, ["texture"])
        rewrite_prelus(graph)  # exact, and a third faster
        with write_atomically(path) as temporary_path:
            onnx.save(graph.to_model(), temporary_path)
    return path


def format_accuracy_cells(
    is_correct: MaskArray, control_correct: MaskArray, pairs: Sequence[VerificationPair]
) -> list[str]:
    """The accuracy, and its paired difference from the control, with 95% confidence intervals."""
    people = [pair.person for pair in pairs]
    estimate = estimate_rate(is_correct, people)
    gains = 100 * (is_correct.astype(float) - control_correct)
    low, high = bootstrap_interval(gains, people)
    accuracy = (
        f"{format_percent(estimate.value)} "
        f"({format_percent(estimate.low)}–{format_percent(estimate.high)})"
    )
    difference = f"{gains.mean():+.2f} ({low:+.2f}, {high:+.2f})"
    return [accuracy, "" if is_correct is control_correct else difference]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("dataset", "data", "work"):
        parser.add_argument(name, type=Path, metavar=name.upper())
    parser.add_argument("--epochs", type=float, default=0.3, help="of each run")
    parser.add_argument(
        "--only", nargs="+", choices=list(PAPER_RESULTS), default=list(PAPER_RESULTS)
    )
    args = parser.parse_args()

    dataset = Dataset(args.dataset)
    lfw = [pair for pair in load_lfw_pairs(args.data / "lfw") if pair.fold >= FIRST_TEST_FOLD]
    if {image_path.parent.name for pair in lfw for image_path in pair[:2]} & set(dataset.people):
        raise IsofaceError(
            f"{args.dataset} contains people of the test folds; build it with --folds 1-3."
        )
    test_sets = [lfw, load_cfp_pairs(args.data / "cfp")]
    header = ["maps", "LFW", "against A", "paper's LFW", "CFP-FP", "against A", "paper's IJB-A"]
    print_row(header)
    print_row("---" for _ in header)
    with ExitStack() as resources:
        evaluator = TextureEvaluator(
            Mapper(Settings.load(None, gallery=None), resources), args.work / "maps"
        )
        controls = None
        for kinds in dict.fromkeys(["A", *args.only, ""]):
            network_path = prepare_network(kinds, dataset, evaluator.mapper, args.epochs, args.work)
            results = [
                evaluator.evaluate_pairs(network_path, pairs, corrected=kinds == "D")
                for pairs in test_sets
            ]
            controls, row = controls or results, ["+".join(kinds) or "untrained"]
            for i, pairs in enumerate(test_sets):
                row += format_accuracy_cells(results[i], controls[i], pairs)
                row.append(str(PAPER_RESULTS[kinds][i]) if kinds else "")
            print_row(row)


if __name__ == "__main__":
    try:
        main()
    except IsofaceError as error:
        sys.exit(str(error))
