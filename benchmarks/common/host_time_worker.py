"""Times one isoface version in its own process. It uses only the API that 0.1.0 released.

It reads pickled requests from stdin: first the enrollment images by name, then (frame, timestamp).
For each frame it writes the CPU seconds in total and inside onnxruntime, and the face count.
"""

import pickle
import sys
import time
from importlib import import_module
from typing import Any
from unittest.mock import patch

from isoface import Recognizer


def main() -> None:
    session_class, inference_seconds = import_module("onnxruntime").InferenceSession, 0.0
    run_session = session_class.run

    def run_timed(*arguments: Any) -> Any:
        nonlocal inference_seconds
        start = time.process_time()
        outputs = run_session(*arguments)
        inference_seconds += time.process_time() - start
        return outputs

    with patch.object(session_class, "run", run_timed), Recognizer(threads=1) as recognizer:
        for name, image in pickle.load(sys.stdin.buffer).items():
            recognizer.enroll(name, [image])
        while request := pickle.load(sys.stdin.buffer):
            inference_seconds, start = 0.0, time.process_time()
            face_count = len(recognizer.process(*request).faces)
            response = time.process_time() - start, inference_seconds, face_count
            pickle.dump(response, sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
