#!/bin/bash
# Builds the manylinux_2_28 wheel in dist/manylinux. It is the usual release build, with Debian's LLVM, linked against
# conda-forge's glibc 2.28 and with the C++ library, zlib, zstd and libffi inside.
set -euo pipefail
cd "$(dirname "$0")/../.."

work=${CARGO_TARGET_DIR:-$PWD/target}/manylinux
tools=$work/tools
debian=/usr/lib/x86_64-linux-gnu
if [[ ! -x $tools/bin/wheel ]]; then
    command -v micromamba >/dev/null || { echo "This wheel needs micromamba; \`make wheel\` does not." >&2; exit 1; }
    micromamba create --quiet --yes --prefix "$tools" --override-channels --channel conda-forge \
        sysroot_linux-64=2.28 gxx_impl_linux-64=14 python=3.11 pip wheel
fi
gcc=$tools/bin/x86_64-conda-linux-gnu-gcc
sysroot=$("$gcc" -print-sysroot)

# The linker takes each library from the first folder that has it, and this one has only archives.
rm -rf "$work"/{static,linked,unpacked} dist/manylinux
mkdir -p "$work/static" dist/manylinux
ln -s "$("$gcc" -print-file-name=libstdc++.a)" "$debian"/lib{z,zstd}.a "$work/static"
ln -s "$debian/libffi_pic.a" "$work/static/libffi.a"
"$gcc" -c -O2 -fPIC scripts/manylinux/glibc.c -o "$work/glibc.o"
maturin build --release --compatibility manylinux_2_28 --auditwheel check --out "$work/linked" -- \
    -C linker="$gcc" -C link-arg="$work/glibc.o" \
    -L "$work/static" -L "$sysroot/usr/lib64" -L "$sysroot/lib64" -L "$debian"

"$tools/bin/wheel" unpack --dest "$work/unpacked" "$work"/linked/keelback-*.whl
# conda-forge's compiler names its own folder of libraries in whatever it links.
patchelf --remove-rpath "$work"/unpacked/*/keelback/_native.abi3.so
python scripts/manylinux/notices.py "$tools" "$work"/unpacked/*/keelback-*.dist-info
"$tools/bin/wheel" pack --dest-dir dist/manylinux "$work"/unpacked/*
