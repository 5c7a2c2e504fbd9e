"""Downloads from the Hugging Face hub. Runs in a child process."""

import shutil
import tempfile

from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

from isoface.errors import IsofaceError

_RESPONSE_TIMEOUT_SECONDS = 10.0


def download_file(target: str, repository: str, file: str) -> None:
    try:
        # Fail fast: hf_hub_download retries an unreachable hub at length, then hides the cause.
        get_hf_file_metadata(hf_hub_url(repository, file), timeout=_RESPONSE_TIMEOUT_SECONDS)
        with tempfile.TemporaryDirectory() as temp_directory:
            shutil.copyfile(hf_hub_download(repository, file, cache_dir=temp_directory), target)
    except Exception as error:  # the HTTP library and its exceptions differ between versions
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"returned HTTP {status}" if status else f"is unreachable, {type(error).__name__}"
        raise IsofaceError(f"the hub {cause}") from error
