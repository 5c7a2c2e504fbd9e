"""The lazily loaded pycuda driver and its first GPU."""

import functools

from isoface.backends.errors import BackendError, format_one_line
from isoface.backends.tensorrt.library import import_dependency


class CudaDevice:
    def __init__(self) -> None:
        self.driver = driver = import_dependency("pycuda.driver")
        try:
            driver.init()
            self.handle = handle = driver.Device(0)
            # Every Orin is called "Orin"; the number of multiprocessors distinguishes them.
            self.description = (
                "{}, compute capability {}.{}, {} multiprocessors, CUDA driver {}".format(
                    handle.name(),
                    *handle.compute_capability(),
                    handle.get_attribute(driver.device_attribute.MULTIPROCESSOR_COUNT),
                    driver.get_driver_version(),
                )
            )
        except driver.Error as error:
            raise BackendError(
                f"CUDA finds no GPU ({format_one_line(error)})",
                "check the driver, and that this user is in the groups video and render",
            ) from error


@functools.cache
def load_device() -> CudaDevice:
    return CudaDevice()
