#!/bin/bash
# Installs a wheel or a git URL in a fresh environment outside the checkout, and uses it there as a kernel author would.
set -euo pipefail

checkout=$(realpath "$(dirname "$0")/..")
source=$1
if [[ $source == *.whl ]]; then
    source=file://$(realpath "$1")
    megabytes=$(($(stat --format=%s "$1") / 1000000))
    glibc=$(auditwheel show "$1" | grep -oP 'manylinux_2_\K\d+' | sed -n 1p)
    echo "$1: $megabytes MB, for glibc 2.$glibc"
    ((megabytes < 55 && glibc <= 35))
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"${PYTHON:-python3}" -m venv "$scratch/environment"
for requirement in "$source" "keelback[cuda]"; do
    "$scratch/environment/bin/pip" install --quiet --disable-pip-version-check "$requirement"
done
cp -r "$checkout/examples" "$checkout/python/tests" "$scratch"

cd "$scratch"
fresh() {
    env -i HOME="$scratch" PATH="$scratch/environment/bin" LD_LIBRARY_PATH="${LD_LIBRARY_PATH:-}" "$@"
}
libraries=$(ldd environment/lib/*/site-packages/keelback/_native.abi3.so)
if grep -iE 'llvm|mlir|not found' <<<"$libraries"; then
    exit 1
fi
test -f environment/lib/*/site-packages/keelback/_native.pyi
fresh keelback compile examples/black_scholes.py -o black_scholes.ptx
grep -q '\.entry' black_scholes.ptx
fresh python examples/check.py
for program in tests/programs/*.py; do
    echo -n "$program: "
    fresh python -W ignore -m keelback "$program" | tail -n 1 | grep -x ok
done
fresh python examples/python-tutorial/count_loads.py
fresh keelback compile examples/python-tutorial/scale.py --load examples/python-tutorial/double.py --emit typed | grep 'twice = arith.addi'

# Faults, signals and garbage collection, where an optimised build can crash and a debug build does not.
environment/bin/pip install --quiet --disable-pip-version-check pytest
fresh KEELBACK_TARGET=cpu PYTHONPATH=tests python -m pytest --quiet --disable-warnings -p every_target tests/test_faults.py
