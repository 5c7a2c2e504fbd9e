"""The TensorRT back end. Importing it needs neither TensorRT nor pycuda.

It uses only the API common to TensorRT 10.3 to 11 and TensorRT for RTX.
"""

from isoface.backends.tensorrt.backend import TensorRtBackend, build_engines

__all__ = ["TensorRtBackend", "build_engines"]
