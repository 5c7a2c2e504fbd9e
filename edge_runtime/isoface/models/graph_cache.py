"""The cache of derived graphs. Each is built once, and rebuilt if it is corrupt."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from isoface.errors import IsofaceError
from isoface.models.cache import get_cache_directory, get_file_sha256, read_text_or_empty
from isoface.models.onnx_runtime import check_onnxruntime
from isoface.utils.atomic_files import lock_path, write_atomically
from isoface.utils.child_process import ChildError, call_in_child
from isoface.utils.hashing import hash_content, hash_values

log = logging.getLogger(__name__)


def get_or_build_graph(
    model_file: str,
    key: object,
    builder: str,
    get_arguments: Callable[[], Sequence[str | Path]],
    log_prefix: str = "Converting",
) -> Path:
    """The cached ONNX file that `builder(output_path, *get_arguments())` writes in a subprocess.

    The file name hashes `builder` and `key`, which must cover every input of the result.
    `get_arguments` is called only on a cache miss.
    """
    path = (
        get_cache_directory()
        / "graphs"
        / f"{Path(model_file).stem}-{hash_values(builder, key)}.onnx"
    )
    checksum_path = path.with_suffix(".sha256")
    if get_file_sha256(path) == read_text_or_empty(checksum_path):
        return path
    check_onnxruntime()  # the builders use it, and would report an abort as an invalid model
    with lock_path(path):
        if get_file_sha256(path) != read_text_or_empty(checksum_path):
            with write_atomically(path) as temp_path:
                arguments = get_arguments()
                log.info("%s %s", log_prefix, model_file)
                try:
                    call_in_child(builder, temp_path, *arguments)
                except ChildError as error:
                    raise IsofaceError(
                        f"Cannot prepare {model_file} ({error}): "
                        "check the file against its entry in the pack's manifest."
                    ) from error
                checksum_path.write_text(hash_content(temp_path))
    return path
