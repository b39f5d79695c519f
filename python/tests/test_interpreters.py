"""Functions from notebooks, `python -c` and generated code compile, by bytecode and, for later Pythons, by source."""

import ast
import linecache
import subprocess
import sys

import numpy as np
import pytest
from keelback import _source, algorithms, cuda
from keelback.cuda import random

CELL = """
import numpy as np
from keelback import _source, cuda

@cuda.jit
def count(a: np.ndarray):
    def place(by: int):
        return cuda.grid(1) * by
    a[place(1)] = place(2)

a = np.zeros(3, np.int64)
count[1, 3](a)
print(a.tolist(), _source.matching_text(count.py_func) is not None)
"""


@pytest.mark.parametrize("heading", ["", "from __future__ import annotations"])
def test_a_cell_that_is_compiled_statement_by_statement(heading, monkeypatch, capsys):
    monkeypatch.setenv("KEELBACK_FRONTEND", "source")
    name, text, space, flags = "<cell 1>", heading + CELL, {}, 0
    monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(keepends=True), name))
    for statement in ast.parse(text).body:
        exec(compile(ast.Module([statement], []), name, "exec", flags), space)
        flags = space["annotations"].compiler_flag if heading else 0
    assert capsys.readouterr().out == "[0, 2, 4] True\n"


def test_a_command():
    output = subprocess.check_output([sys.executable, "-c", CELL], text=True)
    assert output == f"[0, 2, 4] {sys.version_info >= (3, 13)}\n"


def test_an_ipython_kernel():
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import run_kernel

    messages = []
    with run_kernel() as client:
        reply = client.execute_interactive("%env A=1" + CELL, output_hook=messages.append, timeout=120)
    assert reply["content"]["status"] == "ok", reply["content"]
    assert "[0, 2, 4] True" in "".join(message["content"].get("text", "") for message in messages)


def test_generated_code_has_its_source(monkeypatch):
    monkeypatch.setenv("KEELBACK_FRONTEND", "source")
    found, look = [], _source.matching_text
    monkeypatch.setattr(_source, "matching_text", lambda function: found.append(look(function)) or found[-1])

    def weigh(a, b):
        return a + 2 * b

    @cuda.jit
    def draw(states, out):
        out[0] = random.xoroshiro128p_uniform_float32(states, 0)

    x = np.arange(5, dtype=np.float32)
    on_device = cuda.to_device(x)
    assert cuda.vectorize(["f4(f4, f4)"], target="cuda")(weigh)(x, x).tolist() == (3 * x).tolist()
    assert algorithms.elementwise(weigh, on_device, on_device).copy_to_host().tolist() == (3 * x).tolist()
    draw[1, 1](random.create_xoroshiro128p_states(1, seed=1), x)
    assert 0 < x[0] < 1
    assert len(found) > 4 and None not in found


def test_constants_that_have_their_own_instructions(target):
    @cuda.jit
    def kernel(out):
        nothing, empty, yes, no, last = None, "", True, False, out.size
        out[0] = (nothing is None) + 2 * (empty == "") + 4 * yes + 8 * no + 16 * (last > 0) * True
        out[-1] = -1
        out[1] = True
        out[2] = False

    out = np.full(4, 9)
    kernel[1, 1](out)
    assert out.tolist() == [23, 1, 0, -1]
