"""Graph passes for onnxruntime's x86-64 kernels. They run only in a child process."""
