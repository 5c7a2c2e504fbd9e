#!/bin/bash
# install.sh DIRECTORY: an aarch64 Python with isoface, which DIRECTORY/python runs under qemu-user.
# It needs neither root nor binfmt_misc.
set -euo pipefail
directory=$(realpath -m "$1")
cd "$(dirname "$0")/../.."
sysroot=$directory/sysroot
site_packages=$directory/site-packages

mkdir -p "$directory"
[ -x "$sysroot/usr/bin/python3" ] ||
    mmdebstrap --quiet --mode=chrootless --variant=extract --architectures=arm64 \
        --include=python3,libstdc++6 bookworm "$sysroot"
rm -rf "$sysroot/dev"  # qemu would prefer these device nodes to the host's, and a copy never ends

# The versions that the JetPack 6 instructions in docs/jetson.md resolve to.
rm -rf "$site_packages"
"${PYTHON:-python3}" -m pip install --quiet --disable-pip-version-check --no-warn-conflicts \
    --target "$site_packages" --only-binary :all: --python-version 3.11 \
    --platform=manylinux{2014,_2_26,_2_27,_2_28}_aarch64 \
    --editable . "numpy<2" "onnxruntime==1.23.*" hypothesis matplotlib pytest pytest-xdist scikit-image
echo "import site; site.addsitedir('$site_packages')" >"$sysroot/etc/python3.11/sitecustomize.py"
ln -sf ../../../etc/python3.11/sitecustomize.py "$sysroot/usr/lib/python3.11/sitecustomize.py"

# qemu looks for a file in the sysroot first, so these stand in for an Orin NX's CPU description.
cpu_directory=$sysroot/sys/devices/system/cpu
mkdir -p "$cpu_directory" "$sysroot/proc"
echo 255 >"$cpu_directory/kernel_max"
echo 0-7 | tee "$cpu_directory"/{possible,present,online} >/dev/null
for core in {0..7}; do
    mkdir -p "$cpu_directory/cpu$core/topology"
    echo $((core / 4)) >"$cpu_directory/cpu$core/topology/physical_package_id"
    echo $((core % 4)) >"$cpu_directory/cpu$core/topology/core_id"
    printf '%s\t: %s\n' processor "$core" Features "fp asimd atomics fphp asimdhp asimdrdm asimddp" \
        "CPU implementer" 0x41 "CPU architecture" 8 "CPU variant" 0x0 "CPU part" 0xd42 "CPU revision" 1
    echo
done >"$sysroot/proc/cpuinfo"

# -0 makes sys.executable this wrapper, so that child processes are emulated too.
# Cortex-A76 is the closest model to Orin's Cortex-A78AE: ARMv8.2 with dot products, no SVE.
cat >"$directory/python" <<END
#!/bin/sh
ulimit -c 0
exec qemu-aarch64 -cpu cortex-a76 -L "\${ARM_SYSROOT:-$sysroot}" -E PYTHONHOME="$sysroot/usr" \\
    -0 "$directory/python" "$sysroot/usr/bin/python3" "\$@"
END
chmod +x "$directory/python"
