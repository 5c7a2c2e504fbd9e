"""Exporting a pack: convert each graph, validate it, and write the output directory."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from isoface.backends.errors import format_one_line
from isoface.backends.graph_optimization.fp16 import (
    convert_to_fp16,
    count_fp16_layers,
    simulate_fp16_rounding,
)
from isoface.backends.graph_optimization.layers import fold_batch_norm_statistics, list_layers
from isoface.backends.validation import make_test_images
from isoface.errors import IsofaceError
from isoface.models import ModelSpec, Pack
from isoface.models.convert.graph import Graph
from isoface.models.manifest import ExportInfo, Precision
from isoface.models.pack_writer import create_pack_directory, write_manifest
from isoface.recognition.score_calibration import ScoreCalibration
from isoface.utils.array_types import ImageArray
from isoface.utils.hashing import hash_content, hash_values
from isoface_export.export.calibration_data import (
    InputsByRole,
    get_role_inputs,
    load_images,
    record_inputs,
)
from isoface_export.export.precision.int8 import convert_to_int8, count_int8_layers
from isoface_export.export.tensorrt_support import TensorRtChecker
from isoface_export.export.validation import Deviation, ReferenceOutputs

log = logging.getLogger(__name__)

MIN_INT8_IMAGES = 16
SYNTHETIC_BATCH_SHAPE = (24, 192, 256, 3)  # used without --images, so that no download is needed
VALIDATION_STRIDE = 4  # every fourth image is reserved for validation
_HINTS = {
    "fp32": "check that the model is an embedder, and its mean and std",
    "fp16": "pass a directory of varied faces as --images, or use --precision fp32",
    "int8": "pass more varied faces as --images, or use --precision fp16",
}


@dataclass(frozen=True)
class ModelReport:
    role: str
    spec: ModelSpec
    layer_count: int
    converted_layer_count: int  # layers at the requested precision
    deviations: Sequence[Deviation]


@dataclass(frozen=True)
class ExportReport:
    name: str
    image_count: int  # images that contained a face; 0 if synthetic faces were used
    models: Sequence[ModelReport]


def export_pack(
    pack: Pack, output_directory: Path, precision: Precision, image_directory: Path | None
) -> ExportReport:
    """`image_directory` is searched recursively for face images. INT8 requires it."""
    if precision == "int8" and image_directory is None:
        raise IsofaceError("INT8 calibration requires face images; pass a directory as --images.")
    # An invalid calibration should fail at export, not after deployment.
    ScoreCalibration.from_manifest(pack.calibration, pack.name)
    with create_pack_directory(output_directory, pack, "OUT") as staging:
        originals = {role: _load_fp32_model(pack, role, precision) for role in pack.models}
        checker = TensorRtChecker()
        for role, spec in pack.models.items():  # before the conversion, which can take minutes
            checker.check_graph(pack.graph(role), spec.file)
        recorded = _collect_inputs(pack, image_directory, precision)
        validation_inputs = recorded[::VALIDATION_STRIDE]
        calibration_inputs = [
            inputs for i, inputs in enumerate(recorded) if i % VALIDATION_STRIDE
        ] or validation_inputs
        reports = []
        for role, original in originals.items():
            log.info("Exporting the %s", role)
            spec = pack.models[role]
            model, converted_count = _convert_model(
                original, spec.kind, precision, get_role_inputs(calibration_inputs, role)
            )
            reference = ReferenceOutputs(
                spec.kind, original, get_role_inputs(validation_inputs, role)
            )
            deviations = reference.measure_deviations(
                simulate_fp16_rounding(model) if precision == "fp16" else model
            )
            _require_tolerance(deviations, role, precision)
            entry = _save_model(model, staging / f"{role}.onnx", spec, precision)
            checker.check_graph(staging / entry.file, f"The {precision} {role}")
            layer_count = len(list_layers(Graph.from_model(original)))
            reports.append(ModelReport(role, entry, layer_count, converted_count, deviations))
        name = f"{pack.name.removesuffix('-fp32')}-{precision}"
        changes = {"name": name, "models": {report.role: report.spec for report in reports}}
        write_manifest(staging, pack.manifest.model_copy(update=changes))
    return ExportReport(name, len(recorded) if image_directory else 0, reports)


def _load_fp32_model(pack: Pack, role: str, precision: Precision) -> onnx.ModelProto:
    """Load the float32 graph of `role`, and reject it if it cannot be converted to `precision`."""
    spec, model = pack.models[role], onnx.load(pack.graph(role))
    graph = Graph.from_model(model)
    is_low_precision = any(value.dtype == np.float16 for value in graph.weights.values()) or any(
        node.op == "DequantizeLinear" for node in graph.nodes
    )
    if is_low_precision or (spec.exported and spec.exported.precision != "fp32"):
        raise IsofaceError(f"{spec.file} is not in float32; export from its float32 original.")
    if graph.has_subgraphs and precision != "fp32":
        raise IsofaceError(
            f"{spec.file} has a fixed batch size or control flow; "
            "save it with a dynamic batch axis and no branches, or use --precision fp32."
        )
    return model


def _collect_inputs(
    pack: Pack, image_directory: Path | None, precision: Precision
) -> list[InputsByRole]:
    recorded = record_inputs(
        pack,
        load_images(image_directory)
        if image_directory
        else make_test_images(SYNTHETIC_BATCH_SHAPE),
    )
    min_count = MIN_INT8_IMAGES if precision == "int8" else 1
    if len(recorded) < min_count:
        raise IsofaceError(
            f"Found a face in {len(recorded)} of the images in "
            f"{image_directory or 'the built-in set'}, and {precision} requires {min_count}; "
            "pass a directory with more face images as --images."
        )
    return recorded


def _convert_model(
    original: onnx.ModelProto, kind: str, precision: Precision, images: Sequence[ImageArray]
) -> tuple[onnx.ModelProto, int]:
    """Returns the converted graph and the number of its layers at `precision`."""
    model = fold_batch_norm_statistics(original)
    if precision == "fp32":
        return model, len(list_layers(Graph.from_model(model)))
    convert, count_layers = (
        (convert_to_fp16, count_fp16_layers)
        if precision == "fp16"
        else (convert_to_int8, count_int8_layers)
    )
    try:
        model = convert(model, kind, images)
        onnx.checker.check_model(model, full_check=True)
    except Exception as error:  # the errors of onnx and onnxruntime share no other base
        raise IsofaceError(
            f"Cannot convert the {kind} model to {precision} ({format_one_line(error)}); "
            "upgrade onnxruntime, or use a higher precision."
        ) from error
    if not (converted_count := count_layers(model)):
        raise IsofaceError(
            f"No layer of the {kind} model stays accurate in {precision}; use a higher precision."
        )
    return model, converted_count


def _require_tolerance(deviations: Sequence[Deviation], role: str, precision: Precision) -> None:
    worst = max(deviations, key=lambda deviation: deviation.limit_ratio)
    if worst.limit_ratio > 1:
        problem = (
            f"deviates from float32 ({worst.measure} {worst.value:.2g}, limit {worst.limit})"
            if np.isfinite(worst.value)
            else "produces non-finite values"
        )
        raise IsofaceError(f"The {precision} {role} {problem}; {_HINTS[precision]}.")


def _save_model(
    model: onnx.ModelProto, path: Path, spec: ModelSpec, precision: Precision
) -> ModelSpec:
    """Write the graph, and return its entry for the manifest."""
    onnx.save(model, path)
    origin = spec.hub or (spec.wheel and spec.wheel.requirement)
    source = f"{spec.file} from {origin}" if origin else spec.file
    exported = ExportInfo(
        precision=precision,
        source=spec.exported.source if spec.exported else source,
        source_sha256=spec.source_sha256,
        model_id=hash_values(spec.fingerprint),
    )
    location = {"file": path.name, "sha256": hash_content(path), "hub": None, "wheel": None}
    return spec.model_copy(update={**location, "exported": exported})
