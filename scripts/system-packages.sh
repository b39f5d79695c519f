#!/bin/bash
# Installs the missing system packages, on Debian 12: those for building, and with `test` those for testing too.
set -euo pipefail

llvm=${MLIR_SYS_220_PREFIX:-/usr/lib/llvm-22}
missing=()

# want PACKAGE COMMAND...: the package is missing if the command fails.
want() {
    "${@:2}" >/dev/null 2>&1 || missing+=("$1")
}

has_header() {
    cc -E -x c - <<<"#include <$1>"
}

want g++ command -v c++
want zlib1g-dev has_header zlib.h
want libzstd-dev has_header zstd.h
want llvm-22-dev test -e "$llvm/lib/libLLVMCore.a"
want llvm-22-tools test -x "$llvm/bin/FileCheck"
want libpolly-22-dev test -e "$llvm/lib/libPolly.a"
want libmlir-22-dev test -e "$llvm/lib/libMLIRIR.a"
want mlir-22-tools test -x "$llvm/bin/mlir-opt"
want libclang-22-dev test -e "$llvm/lib/libclang.so"
want clang-22 test -x "$llvm/bin/clang"
want ocl-icd-libopencl1 grep -q libOpenCL.so.1 /etc/ld.so.cache
want pocl-opencl-icd test -e /etc/OpenCL/vendors/pocl.icd
want python3-venv "${PYTHON:-python3}" -c "import ensurepip"
if [[ ${1:-} == test ]]; then
    want chromium command -v chromium
    want firefox-esr command -v firefox-esr
fi

((${#missing[@]})) || exit 0
if ! command -v apt-get >/dev/null; then
    echo "Install your system's equivalents of these Debian packages: ${missing[*]}" >&2
    echo "If LLVM and MLIR 22 are not in $llvm, set the variables listed in .cargo/config.toml." >&2
    exit 1
fi

echo "Installing ${missing[*]}"
as_root=()
((EUID == 0)) || as_root=(sudo)
# One unreachable source fails the update, though the others may have all that is needed.
"${as_root[@]}" apt-get update -qq || true
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
