"""Write a deployable pack: self-contained, and validated against float32.

isoface export standard robot-pack/ --precision fp16
isoface export standard robot-pack/ --precision int8 --images photos/
isoface export arcface.onnx robot-pack/ --colour-order RGB --mean 127.5 --std 127.5
"""

import argparse
from pathlib import Path
from typing import get_args

from isoface.backends import choose_backend
from isoface.cli import options
from isoface.cli.output import emit_result, format_count, format_table, print_stderr
from isoface.errors import IsofaceError
from isoface.messages.serialization import make_message
from isoface.models import Pack, load_pack
from isoface.models.manifest import Precision
from isoface.models.pack_writer import require_empty_directory
from isoface.utils.user_paths import expand_home
from isoface_export.export.embedder_wrapper import wrap_embedder
from isoface_export.export.exporter import ExportReport, export_pack

_EMBEDDER_KEYS = ("colour_order", "mean", "std", "input_size", "layout", "licence")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="PACK", help="a pack's name or directory, or a custom ONNX embedder")
    add("out", type=Path, metavar="OUT", help="a new or empty directory")
    add("--precision", type=str.lower, choices=get_args(Precision), default="fp32")
    add("--images", type=Path, metavar="DIR", help="faces for validation and int8 calibration")
    add("--engine", action="store_true", help="also build this machine's TensorRT engines")
    add = parser.add_argument_group("custom embedder, with input (pixel - mean) / std").add_argument
    add("--colour-order", "--color-order", type=str.upper, choices=["RGB", "BGR"])
    add("--mean", type=channel_values, metavar="M[,M,M]", help="for pixel values from 0 to 255")
    add("--std", type=channel_values, metavar="S[,S,S]", help="likewise")
    add("--input-size", type=image_size, metavar="WxH", help="if the input shape is dynamic")
    add("--layout", type=str.upper, choices=["NCHW", "NHWC"], help="likewise")
    add("--licence", "--license", metavar="TEXT", help="recorded in the manifest")
    options.add_settings(parser, "models")


# argparse prints these two names in its errors ("invalid image_size value").
def channel_values(text: str) -> float | list[float]:
    return [float(part) for part in text.split(",")] if "," in text else float(text)


def image_size(text: str) -> tuple[int, int]:
    width, height = map(int, text.lower().split("x"))
    return width, height


def run(args: argparse.Namespace) -> None:
    settings = options.load_settings(args)
    require_empty_directory(args.out, "OUT")
    if args.engine:
        choose_backend("tensorrt", settings.threads)  # fail before the slow conversion
    pack = _load_source_pack(args, settings.models)
    _print_report(args, export_pack(pack, args.out, args.precision, args.images))
    if not pack.calibration:
        print_stderr(
            "The pack has no score calibration yet; fit one with 'isoface calibrate threshold'."
        )
    if args.engine:
        from isoface.backends.tensorrt import build_engines

        build_engines(load_pack(str(args.out.resolve())))


def _load_source_pack(args: argparse.Namespace, models_dir: Path | None) -> Pack:
    embedder_options = {
        key: value for key in _EMBEDDER_KEYS if (value := getattr(args, key)) is not None
    }
    path = expand_home(args.source)
    if path.suffix.lower() == ".onnx" and not path.is_dir():
        return wrap_embedder(path, embedder_options, models_dir)
    if embedder_options:
        option = next(iter(embedder_options)).replace("_", "-")
        raise IsofaceError(f"--{option} applies to an .onnx file; for a pack, edit its manifest.")
    return load_pack(args.source, models_dir)


def _print_report(args: argparse.Namespace, report: ExportReport) -> None:
    rows = [
        (
            model.role,
            model.spec.licence,
            f"{model.converted_layer_count} of {model.layer_count} layers in {args.precision}",
            *(f"{d.measure} {d.value:.2g} (limit {d.limit})" for d in model.deviations),
        )
        for model in report.models
    ]
    models = [
        {
            "role": model.role,
            "file": model.spec.file,
            "licence": model.spec.licence,
            "layers": model.layer_count,
            "converted_layers": model.converted_layer_count,
            "deviations": [deviation._asdict() for deviation in model.deviations],
        }
        for model in report.models
    ]
    fields = {"pack": report.name, "folder": str(args.out), "precision": args.precision}
    inputs_text = format_count(report.image_count, "photo") if report.image_count else "drawn faces"
    emit_result(
        args,
        make_message("exported", **fields, photos=report.image_count, models=models),
        *format_table(rows),
        f"Wrote the pack '{report.name}' to {args.out}, using {inputs_text}. "
        "Select it with --pack.",
    )
