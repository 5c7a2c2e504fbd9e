"""Atomic migration of a gallery to a different model."""

import logging
import time
from collections.abc import Callable

from isoface.errors import IsofaceError
from isoface.gallery import codec
from isoface.gallery.records import FeatureSet, SampleSet
from isoface.gallery.sqlite.connection import Database

EmbedFunction = Callable[[SampleSet, bool], FeatureSet]  # the bool is true for learned samples

_PROGRESS_INTERVAL_SECONDS = 2.0
_log = logging.getLogger(__name__)


def reembed_reference(
    stored: codec.StoredReference, learned: bool, embed: EmbedFunction
) -> tuple[bytes, bytes]:
    """Return the new summary blob and detail blob."""
    return codec.encode_features(embed(codec.decode_samples(stored.appearance), learned))


def migrate_to_model(
    database: Database, model_id: str, embed: EmbedFunction | None, is_in_use: Callable[[], bool]
) -> None:
    """Re-embed every reference for `model_id`. Raise if `is_in_use` detects another process.

    Embedding holds no lock, so other processes can write meanwhile. The people they change are
    embedded again, and then all features and `model_id` are written in one transaction.
    """

    def require_embed() -> EmbedFunction:
        if embed is None:
            raise IsofaceError(
                f"{database.label} contains features of the model {stored_model_id}, not "
                f"{model_id}; use its pack, or convert it with 'isoface gallery reembed'."
            )
        return embed

    def raise_if_in_use(current_model_id: str | None) -> None:
        if current_model_id is not None and is_in_use():
            raise IsofaceError(
                f"{database.label} is in use by another process, with another pack; use that "
                "pack, or stop that process and run 'isoface gallery reembed' with this pack."
            )

    with database.begin_transaction() as transaction:
        if (stored_model_id := transaction.read_state()[0]) == model_id:
            return
        if transaction.has_people():
            require_embed()  # before the first write, so that a frame can report it too

    with database.begin_transaction(write=True) as transaction:
        if (stored_model_id := transaction.read_state()[0]) == model_id:
            return
        raise_if_in_use(stored_model_id)
        # Rolled back. It makes a read-only file fail before the slow embedding.
        transaction.write_model_id(model_id)
        snapshot = transaction.read_changes(0)

    keys = [row.key for row in snapshot.rows]
    if keys and embed:
        _log.warning("%s was created with other models: re-embedding it.", database.label)
    feature_blobs: dict[tuple[int, bool], tuple[bytes, bytes]] = {}
    last_report_time = time.monotonic()
    for done_count, key in enumerate(keys, 1):
        for learned in (False, True):
            with database.begin_transaction() as transaction:
                stored = transaction.read_reference(key, learned)
            if stored:
                with database.translate_errors():
                    feature_blobs[key, learned] = reembed_reference(
                        stored, learned, require_embed()
                    )
        if time.monotonic() - last_report_time >= _PROGRESS_INTERVAL_SECONDS:
            _log.warning("Re-embedded %d of %d people.", done_count, len(keys))
            last_report_time = time.monotonic()

    with database.begin_transaction(write=True) as transaction:
        if (stored_model_id := transaction.read_state()[0]) == model_id:
            return
        raise_if_in_use(stored_model_id)
        changes = transaction.read_changes(snapshot.revision)
        for key in [*changes.removed, *(row.key for row in changes.rows)]:
            for learned in (False, True):
                feature_blobs.pop((key, learned), None)
                if stored := transaction.read_reference(key, learned):
                    feature_blobs[key, learned] = reembed_reference(
                        stored, learned, require_embed()
                    )
        for (key, learned), (summary, detail) in feature_blobs.items():
            transaction.write_features(key, learned, summary, detail)
        transaction.write_model_id(model_id)
        transaction.commit()
