"""Runs Python with a small tmpfs mounted, in an unprivileged user namespace."""

import os
import subprocess
import sys

import pytest


def run_on_small_disk(mount_point, size_mib, *arguments):
    mount = f'mount -t tmpfs -o size={size_mib}m tmpfs "$0" && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, mount_point]
    if subprocess.run(["env", *prefix, "true"], capture_output=True).returncode:
        pytest.skip("a small disk needs unshare and user namespaces")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([*prefix, sys.executable, *arguments], env=environment, check=True)
