#!/bin/bash
# install.sh VENV: isoface and ROS 2 in a separate venv, from PyPI only.
set -euo pipefail
venv=$(realpath -m "$1")
cd "$(dirname "$0")/../.."
"${PYTHON:-python3}" -m venv "$venv"
"$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile \
    -c constraints.txt -r tests/ros/requirements.txt -e ".[web]"

# The wheels' CMake exports name the include directories of the machine that built them.
python_headers=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
numpy_headers=$("$venv/bin/python" -c 'import numpy; print(numpy.get_include())')
{ grep -rlZ /opt/python/cp "$venv"/share/*/cmake || true; } | xargs -0r sed -i -E \
    -e "s#/opt/python/cp[^;\"]*/numpy/_?core/include#$numpy_headers#g" \
    -e "s#/opt/python/cp[^;\"]*/include/python3\.[0-9]+#$python_headers#g"
