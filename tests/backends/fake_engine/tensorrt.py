"""A fake TensorRT that computes through onnxruntime, on either the fake or the real pycuda.

It covers what NVIDIA's builder cannot without a GPU: loading and executing an engine. Like the
real library, it fails by returning None or False.
"""

import enum
import pickle
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnx
import onnxruntime
from fake_rules import ThreadBound, assert_rule, call_counts, get_setting, is_fault_injected
from pycuda import driver

__version__ = get_setting("TENSORRT", "10.3.0")

NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", {"STRONGLY_TYPED": 0})
MemoryPoolType = enum.Enum("MemoryPoolType", "WORKSPACE")
nptype = np.dtype


class ILogger:
    Severity = enum.IntEnum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE", start=0)


class OnnxParser:
    def __init__(self, network, logger):
        self._network = network

    def parse_from_file(self, model):
        self._network.graph = Path(model).read_bytes()
        return True


class Builder:
    """tests/tensorrt makes these calls on the real builder."""

    create_network = create_optimization_profile = create_builder_config = Mock

    def __init__(self, logger):
        self._logger = logger

    def build_serialized_network(self, network, config):
        if is_fault_injected("no tactic"):
            return self._logger.log(ILogger.Severity.ERROR, "Could not find any implementation")
        return pickle.dumps((get_setting("PLANS"), network.graph))


class Runtime(ThreadBound):
    def __init__(self, logger):
        self._logger = logger

    def deserialize_cuda_engine(self, serialized_engine):
        try:
            version_tag, graph = pickle.loads(serialized_engine)
        except Exception:
            assert_rule(False, "a corrupt plan reached TensorRT")
        if version_tag != get_setting("PLANS"):
            return self._logger.log(ILogger.Severity.ERROR, "Serialization failed: version tag")
        return ICudaEngine(self._logger, graph)


class ICudaEngine(ThreadBound):
    def __init__(self, logger, graph):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._logger, self._session = logger, session
        self._is_fp16 = any(
            weights.data_type == onnx.TensorProto.FLOAT16
            for weights in onnx.load_from_string(graph).graph.initializer
        )
        self._output_names = [output.name for output in session.get_outputs()]
        self.num_io_tensors = len(self._output_names) + 1

    def get_tensor_name(self, index):
        return [*self._output_names, "image"][index]  # TensorRT guarantees no order

    def get_tensor_dtype(self, name):
        return np.uint8 if name == "image" else np.float32

    def create_execution_context(self):
        return IExecutionContext(self)

    def _compute_outputs(self, images):
        if is_fault_injected("first image only"):
            images = images[:1].repeat(len(images), axis=0)
        gain = (
            np.nan
            if is_fault_injected("nan")
            else 1.1
            if is_fault_injected("fp16") and self._is_fp16
            else 1
        )
        outputs = self._session.run(None, {"image": images})
        return {name: gain * x for name, x in zip(self._output_names, outputs, strict=True)}


class IExecutionContext(ThreadBound):
    def __init__(self, engine):
        self._engine, self._addresses, self._shapes = engine, {}, {}

    def set_input_shape(self, name, shape):
        outputs = self._engine._compute_outputs(np.zeros((1, *shape[1:]), np.uint8))
        self._shapes = {key: (shape[0], *x.shape[1:]) for key, x in outputs.items()}
        self._shapes[name] = tuple(shape)
        return True

    def get_tensor_shape(self, name):
        return list(self._shapes[name])

    def set_tensor_address(self, name, memory):
        assert_rule(type(memory) is int, "an address is not an int")
        self._addresses[name] = memory
        return True

    def execute_async_v3(self, stream_handle):
        assert_rule(stream_handle, "the default stream was used")
        if is_fault_injected("enqueue"):
            self._engine._logger.log(ILogger.Severity.ERROR, "Cuda Runtime (launch failure)")
            return False
        call_counts["execute"] += 1
        images = np.empty(self._shapes["image"], np.uint8)
        driver.memcpy_dtoh(images, self._addresses["image"])  # waits for the queued upload
        for name, output in self._engine._compute_outputs(images).items():
            driver.memcpy_htod(self._addresses[name], output)
        return True
