#!/bin/bash
# with_ros.sh VENV COMMAND...: runs COMMAND with that venv's ROS and the workspace built in VENV/ws.
# DDS discovery multicasts, so COMMAND gets a loopback-only network and a private /dev/shm.
set -e
venv=$(realpath "$1")
shift
export PATH="$venv/bin:$PATH" AMENT_PREFIX_PATH="$venv" CMAKE_PREFIX_PATH="$venv"
export ROS_VERSION=2 ROS_DISTRO=jazzy ROS_PYTHON_VERSION=3 ROS_HOME="$venv/home"
unset PYTHONDONTWRITEBYTECODE  # the venv is byte-compiled on import, not on installation
# Set here, so that the wheels' start-up hook does not start Python again to set it.
LD_LIBRARY_PATH="$venv/lib$(printf ':%s' "$venv"/lib/python3*/site-packages/ros_*.libs)"
export LD_LIBRARY_PATH _ROS_WHEELS_BOOTSTRAP_COMPLETE=1
export FASTRTPS_DEFAULT_PROFILES_FILE="$venv/ws/install/isoface_ros/share/isoface_ros/config/fastdds.xml"
if [ -f "$venv/ws/install/local_setup.sh" ]; then
    COLCON_CURRENT_PREFIX="$venv/ws/install" . "$venv/ws/install/local_setup.sh"
fi
exec unshare --map-root-user --net --mount \
    sh -c 'ip link set lo up && mount -t tmpfs tmpfs /dev/shm && exec "$@"' sh "$@"
