"""Identify the faces in images. The gallery is not modified."""

import argparse
from contextlib import closing
from pathlib import Path

from isoface.cli import options
from isoface.cli.formatting import format_face
from isoface.cli.output import emit_result, print_stderr
from isoface.errors import InvalidSampleError, IsofaceError
from isoface.media.images import list_images
from isoface.messages.serialization import make_message, serialize_face
from isoface.types import Face
from isoface.utils.thread_pool import submit_in_order


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "images", nargs="+", type=Path, metavar="image", help="an image file or a directory"
    )
    options.add_settings(parser, "gallery", *options.STILL_SETTINGS)


def run(args: argparse.Namespace) -> None:
    image_paths = [
        p for path in args.images for p in (list_images(path) if path.is_dir() else [path])
    ]
    if not image_paths:
        raise IsofaceError(f"The directory {args.images[0]} contains no images.")
    failure_count = 0
    settings = options.load_settings(args)
    # Images in parallel scale better than the threads of one small network.
    worker_count = min(settings.threads, len(image_paths))
    worker_settings = settings.model_copy(update={"threads": settings.threads // worker_count})
    with (
        options.open_recognizer(
            options.unset_missing_gallery(worker_settings), reembed=False
        ) as recognizer,
        closing(submit_in_order(recognizer.identify, image_paths, worker_count)) as futures,
    ):
        for image_path, future in zip(image_paths, futures, strict=True):
            try:
                _emit_faces(args, image_path, future.result())
            except InvalidSampleError as error:
                if len(image_paths) == 1:
                    raise
                print_stderr(str(error))
                failure_count += 1
        if not recognizer.people():
            print_stderr(f"The gallery {settings.gallery} is empty, so every face is unknown.")
    if failure_count:
        raise IsofaceError(f"{failure_count} of {len(image_paths)} images could not be read.")


def _emit_faces(args: argparse.Namespace, image_path: Path, faces: list[Face]) -> None:
    lines = [f"{image_path}: {format_face(face)}, box {[*map(round, face.box)]}" for face in faces]
    result = make_message(
        "photo", path=str(image_path), faces=[serialize_face(face) for face in faces]
    )
    emit_result(args, result, *lines or [f"{image_path}: no face"])
