"""A strict fake of the part of pycuda.driver that isoface uses.

A stream defers its operations until it is synchronized, and uninitialized memory contains NaN.
"""

import itertools
import threading
from types import SimpleNamespace

import numpy as np
from fake_rules import (
    ThreadBound,
    assert_rule,
    call_counts,
    current_contexts,
    get_setting,
    is_fault_injected,
    live_objects,
)

device_attribute = SimpleNamespace(MULTIPROCESSOR_COUNT=16)
memory, queues, pinned = {}, {}, {}  # by address or handle
_handles = itertools.count(256, 256)


class Error(Exception):
    pass


def init():
    if is_fault_injected("no device"):
        raise Error("cuInit failed: no CUDA-capable device is detected")
    call_counts["init"] += 1


def get_driver_version():
    return int(get_setting("DRIVER", "12060"))


class Device:
    def __init__(self, index):
        assert_rule(call_counts["init"] and index == 0, "Device before init")

    def name(self):
        return get_setting("NAME", "Fake Orin")

    def compute_capability(self):
        return 8, 7

    def get_attribute(self, attribute):
        return {16: int(get_setting("CORES", "8"))}[attribute]

    def retain_primary_context(self):
        if is_fault_injected("no context"):
            raise Error("cuDevicePrimaryCtxRetain failed: out of memory")
        return Context()


class Context:
    def push(self):
        assert_rule(not current_contexts, "a second context, or a second thread")
        current_contexts[threading.get_ident()] = self

    @staticmethod
    def get_current():
        return current_contexts.get(threading.get_ident())

    @staticmethod
    def pop():
        assert_rule(current_contexts.pop(threading.get_ident(), None), "pop without push")

    def detach(self):
        assert_rule(not current_contexts and not +live_objects, "detach while in use")


class Stream(ThreadBound):
    def __init__(self):
        self.handle = next(_handles)
        queues[self.handle] = []

    def synchronize(self):
        _drain_queue(self.handle)


def _drain_queue(handle):
    operations, queues[handle] = queues[handle], []
    for operation in operations:
        operation()


def assert_idle(action):
    assert_rule(not any(queues.values()), f"{action} before the stream was synchronized")


class DeviceAllocation(ThreadBound):
    def __init__(self, size):
        self._address = next(_handles)
        memory[self._address] = np.full(size, 255, np.uint8)

    def __int__(self):
        return self._address

    def free(self):
        assert_idle("free")
        assert_rule(memory.pop(self._address, None) is not None, "freed twice")


def mem_alloc(size):
    assert_rule(isinstance(size, int) and size > 0, "size is not a positive int")
    if is_fault_injected("out of memory") and memory:
        raise Error("cuMemAlloc failed: out of memory")
    return DeviceAllocation(size)


class PagelockedHostAllocation(ThreadBound, bytearray):
    def free(self):
        assert_idle("free")
        assert_rule(pinned.pop(np.frombuffer(self, np.uint8).ctypes.data, None), "freed twice")
        self[:] = b"\xff" * len(self)


def pagelocked_empty(shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    array = np.ndarray(shape, dtype, PagelockedHostAllocation(b"\xff" * size))
    pinned[array.ctypes.data] = size
    return array


def _get_copy_buffers(host, address):
    assert_rule(host.flags.c_contiguous, "a strided buffer")
    assert_rule(0 < host.nbytes <= pinned.get(host.ctypes.data, 0), "a buffer that is not pinned")
    assert_rule(host.nbytes <= len(memory.get(address, ())), "a copy outside device memory")
    return host.reshape(-1).view(np.uint8), memory[address][: host.nbytes]


def memcpy_htod_async(dest, src, stream):
    host, device = _get_copy_buffers(src, int(dest))
    snapshot = host.copy()

    def copy_to_device():
        assert_rule(np.array_equal(host, snapshot), "a buffer changed during its copy")
        device[:] = host

    queues[stream.handle].append(copy_to_device)


def memcpy_dtoh_async(dest, src, stream):
    host, device = _get_copy_buffers(dest, int(src))
    queues[stream.handle].append(lambda: np.copyto(host, device))


def memcpy_dtoh(dest, src):
    for handle in queues:
        _drain_queue(handle)
    dest[...] = np.ndarray(dest.shape, dest.dtype, memory[src])


def memcpy_htod(dest, src):
    np.ndarray(src.shape, src.dtype, memory[dest])[...] = src
