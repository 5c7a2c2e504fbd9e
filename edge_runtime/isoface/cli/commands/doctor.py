"""Check the libraries, settings, models, backend and gallery. It downloads nothing.

It times each network. With a GPU backend, such as --backend tensorrt, it also builds the engines
and compares their outputs with the CPU's. Paste the output into a bug report.
"""

# Each check imports its own dependencies, so that one broken library does not prevent the others.

import argparse
import os
import platform
import stat
from collections.abc import Callable
from functools import partial
from importlib import import_module, metadata

from isoface.cli import options
from isoface.cli.output import emit_result, format_count
from isoface.errors import IsofaceError
from isoface.messages.serialization import make_message
from isoface.settings import Settings

LIBRARIES = ("numpy", "scipy", "cv2", "PIL", "pillow_heif", "onnx", "onnxruntime", "pydantic")
# The wheels of each family install into the same directory and overwrite each other's files.
CONFLICTING_WHEELS = (
    (
        "opencv-contrib-python-headless",
        "opencv-contrib-python",
        "opencv-python-headless",
        "opencv-python",
    ),
    ("onnxruntime", "onnxruntime-gpu", "onnxruntime-openvino"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_settings(parser, "gallery", *options.MODEL_SETTINGS)


def run(args: argparse.Namespace) -> None:
    passed = [
        _run_check(args, "system", _describe_system),
        _run_check(args, "libraries", _check_libraries),
        _run_check(args, "wheels", _check_wheels),
        _run_check(args, "video", _describe_video_backends),
        _run_check(args, "settings", lambda: _describe_settings(options.load_settings(args))),
    ]
    if passed[-1]:
        settings = options.load_settings(args)
        passed.append(_run_check(args, "gpu", lambda: _check_gpu(settings)))
        passed.append(_run_check(args, "models", lambda: _check_models(settings)))
        if passed[-1]:
            passed.append(_run_check(args, "backend", lambda: _check_backend(args, settings)))
        passed.append(_run_check(args, "gallery", lambda: _check_gallery(settings)))
    if not all(passed):
        raise IsofaceError(
            f"{format_count(passed.count(False), 'check')} failed; see the lines above."
        )


def _run_check(args: argparse.Namespace, name: str, check: Callable[[], str]) -> bool:
    try:
        ok, detail = True, check()
    except Exception as error:  # a broken installation can raise anything
        ok, detail = False, " ".join(str(error).split()) or type(error).__name__
    line = f"{'ok' if ok else 'FAIL':<6}{name:<11}{detail}"
    emit_result(args, make_message("check", name=name, ok=ok, detail=detail), line)
    return ok


def _describe_system() -> str:
    return (
        f"isoface {metadata.version('isoface')}, Python {platform.python_version()}, "
        f"{platform.system()} {platform.machine()}"
    )


def _check_libraries() -> str:
    from isoface.models.onnx_runtime import check_onnxruntime

    check_onnxruntime()
    return ", ".join(f"{name} {import_module(name).__version__}" for name in LIBRARIES)


def _check_wheels() -> str:
    installed = {str(wheel.name).lower().replace("_", "-") for wheel in metadata.distributions()}
    installed_families = [
        [name for name in family if name in installed] for family in CONFLICTING_WHEELS
    ]
    for wheels in installed_families:
        if len(wheels) > 1:
            raise IsofaceError(
                f"{' and '.join(wheels)} overwrite each other; uninstall all, then install one."
            )
    return (
        ", ".join(name for wheels in installed_families for name in wheels)
        or "the system's own builds"
    )


def _describe_video_backends() -> str:
    from cv2 import videoio_registry as registry

    backend_ids = {*registry.getStreamBackends(), *registry.getCameraBackends()}
    names = sorted(
        {registry.getBackendName(api) for api in backend_ids if registry.hasBackend(api)}
    )
    return f"OpenCV reads through {', '.join(names)}"


def _describe_settings(settings: Settings) -> str:
    non_defaults = settings.model_dump(exclude_defaults=True, exclude={"gallery"})
    return ", ".join(f"{name}={value}" for name, value in non_defaults.items()) or "the defaults"


def _check_models(settings: Settings) -> str:
    from isoface.models.manifest import find_manifest
    from isoface.models.resolver import SourceResolver

    manifest, directory = find_manifest(settings.pack)
    resolver = SourceResolver(directory, settings.models)
    for spec in manifest.models.values():
        if resolver.get_local_path(spec):
            resolver.get_verified_path(spec)  # raises with the cause if the local file is invalid
        elif not resolver.has_file(spec):
            raise IsofaceError(f"{spec.file} is missing; run 'isoface models fetch'.")
    return f"the pack '{manifest.name}' is complete and its checksums match"


def _check_gpu(settings: Settings) -> str:
    from isoface.backends.diagnostics import describe_gpu

    return describe_gpu(settings.backend)


def _check_backend(args: argparse.Namespace, settings: Settings) -> str:
    """Also emits one check result per model."""
    from isoface.backends import choose_backend
    from isoface.backends.diagnostics import diagnose_model
    from isoface.models import load_pack

    pack = load_pack(settings.pack, settings.models)
    backend = choose_backend(settings.backend, settings.threads)
    failed_roles = [
        role
        for role in pack.models
        if not _run_check(
            args, role, partial(diagnose_model, backend, pack, role, settings.threads)
        )
    ]
    if failed_roles:
        raise IsofaceError(f"{backend.name} cannot run the {', '.join(failed_roles)}; see above.")
    return f"{backend.name} ran the {', '.join(pack.models)}"


def _check_gallery(settings: Settings) -> str:
    from isoface.gallery import Gallery

    if (path := options.unset_missing_gallery(settings).gallery) is None:
        return f"{settings.gallery} will be made by the first enrolment"
    with Gallery(path) as gallery:
        people = gallery.list_people()
    if os.name == "posix" and path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise IsofaceError(f"Other users can open {path}; run 'chmod 600' on it.")
    return f"{path}: {len(people)} enrolled"
