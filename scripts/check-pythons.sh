#!/bin/bash
# Runs the tests that depend on Python's or NumPy's version on the debug build, once for each PYTHON:NUMPY argument.
# A Python that is not on the path comes from conda-forge, through micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for pair in "$@"; do
    version=${pair%:*} environment=$scratch/${pair/:/-}
    if command -v "python$version" >/dev/null; then
        "python$version" -m venv "$environment"
    else
        micromamba create --quiet --yes --prefix "$environment" --channel conda-forge "python=$version" pip
    fi
    "$environment/bin/python" -m pip install --quiet --disable-pip-version-check "numpy==${pair#*:}.*" pytest ipykernel
    PYTHONPATH=$PWD/python KEELBACK_TARGET=cpu "$environment/bin/python" -m pytest --quiet \
        python/tests/test_{frontends,interpreters,live_functions,pickling,ufuncs}.py \
        python/tests/language/test_{generators,names,statements,unset}.py
done
