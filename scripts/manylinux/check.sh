#!/bin/bash
# Checks the manylinux wheel's size and tag, and runs the examples and programs from it on glibc 2.28 itself.
set -euo pipefail
cd "$(dirname "$0")/../.."

wheel=$(realpath "$1")
tools=${CARGO_TARGET_DIR:-$PWD/target}/manylinux/tools
sysroot=$("$tools/bin/x86_64-conda-linux-gnu-gcc" -print-sysroot)
megabytes=$(($(stat --format=%s "$wheel") / 1000000))
glibc=$(auditwheel show "$wheel" | grep -oP 'manylinux_2_\K\d+' | sed -n 2p)
echo "$1: $megabytes MB, for glibc 2.$glibc"
((megabytes < 40 && glibc <= 28))

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$tools/bin/python" -m venv --copies "$scratch/environment"
python=$scratch/environment/bin/python
"$python" -m pip install --quiet --disable-pip-version-check "$wheel"
patchelf --set-interpreter "$sysroot/lib64/ld-linux-x86-64.so.2" "$python"
cp -r examples python/tests/programs "$scratch"

cd "$scratch"
# Binding every symbol at once shows any that this glibc lacks.
old() {
    env -i HOME="$scratch" KEELBACK_TARGET=cpu LD_BIND_NOW=1 LD_LIBRARY_PATH="$sysroot/lib64:$tools/lib" "$python" "$@"
}
old -c "import os; assert os.confstr('CS_GNU_LIBC_VERSION') == 'glibc 2.28'"
old examples/check.py
for program in programs/*.py; do
    old -W ignore -m keelback "$program"
done
