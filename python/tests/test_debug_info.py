"""What debuggers and profilers are told: DWARF in the cubin, and the callers of inlined lines."""

import collections
import enum
import re
import shutil
import subprocess
import warnings

import numpy as np
import pytest
from keelback import cuda, errors
from keelback.types import float32, int16

Point = collections.namedtuple("Point", "x y")
ENTRY = np.dtype([("count", "i2"), ("weights", "f4", (3,))], align=True)


class Mode(enum.IntEnum):
    SLOW = 1
    FAST = 2


@cuda.jit(device=True)
def scale(row, factor):
    old = row[1]
    row[1] = old * factor


@cuda.jit(device=True)
def update(row):
    scale(row, 3)
    scale(row, 0.5)


def tour(table, n, entries):
    total = 0

    def add(term):
        nonlocal total
        total += term

    for i in range(n):
        add(table[0, i])
    many = n > 2
    pair = (int16(n), 2.5)
    corner = Point(float32(1), 2j)
    mode = Mode.FAST
    entry = entries[0]
    function = scale
    update(table[1])
    function(table[2], 2)
    table[0, 0] = total + many + pair[1] + corner.x + mode + entry.count


def arguments():
    return np.ones((3, 4), np.float32), np.int32(4), np.ones(1, ENTRY)


def line_of(function, offset):
    return getattr(function, "py_func", function).__code__.co_firstlineno + offset


def compiled(**options):
    kernel = cuda.jit(tour, **options)
    return kernel.specialize(*arguments()).overloads.popitem()[1]


class Entry:
    def __init__(self, tag):
        self.tag, self.attributes, self.children = tag, {}, []

    def __getitem__(self, name):
        """The attribute; of a reference, the name that it leads to."""
        quoted = re.search(r'"(.*)"', self.attributes[name])
        return quoted[1] if quoted else self.attributes[name]

    def named(self, key="name"):
        return {child[key]: child for child in self.children if key in child.attributes}


@pytest.fixture(scope="module")
def unit(tmp_path_factory):
    tool = shutil.which("llvm-dwarfdump") or shutil.which("llvm-dwarfdump-22")
    if tool is None:
        pytest.skip("needs llvm-dwarfdump")
    path = tmp_path_factory.mktemp("dwarf") / "tour.cubin"
    path.write_bytes(compiled(debug=True, opt=False).inspect_ir("cubin", cuda=True))
    stack = []
    for line in subprocess.run([tool, path], check=True, capture_output=True, text=True).stdout.splitlines():
        if tag := re.match(r"0x\w+: ( *)DW_TAG_(\w+)", line):
            stack[len(tag[1]) // 2 :] = [Entry(tag[2])]
            for parent in stack[-2:-1]:
                parent.children.append(stack[-1])
        elif attribute := re.match(r"\s+DW_AT_(\w+)\s+\((.*)\)", line):
            stack[-1].attributes[attribute[1]] = attribute[2]
    return stack[0]


def test_each_variable_has_its_type_and_a_place(unit):
    variables = unit.named()["tour"].named()
    assert [name for name, each in variables.items() if each.tag == "formal_parameter"] == ["table", "n", "entries"]
    assert set(variables) == {"table", "n", "entries", "total", "i", "many", "pair", "corner", "mode", "entry"}
    types = {name: variables[name]["type"] for name in ("table", "n", "total", "many", "mode")}
    assert types == {
        "table": "float32[:, ::1]",
        "n": "int32",
        "total": "int64 | float64",
        "many": "boolean",
        "mode": "Mode",
    }
    assert len({each["location"] for each in variables.values()}) == len(variables)
    assert variables["many"]["decl_line"] == str(line_of(tour, 9))


def test_compound_values_have_members(unit):
    def members(variable):
        ty = unit.named()[unit.named()["tour"].named()[variable]["type"].removesuffix(" *")]
        return [(each["name"], each["type"], int(each["data_member_location"].split()[-1], 0)) for each in ty.children]

    assert members("table") == [("data", "float32 *", 0), ("shape", "int64[2]", 8), ("strides", "int64[2]", 24)]
    assert members("pair") == [("f0", "int16", 0), ("f1", "float64", 8)]
    assert members("corner") == [("x", "float32", 0), ("y", "complex128", 8)]
    assert members("entry") == [("count", "int16", 0), ("weights", "float32[3]", 4)]
    assert members("total") == [("type", "char[16]", 0), ("_int64", "int64", 16), ("_float64", "float64", 16)]


def test_each_inlined_call_is_a_frame_with_its_own_variables(unit):
    def calls(entry):
        return [each for each in entry.children if each.tag == "inlined_subroutine"]

    outer = calls(unit.named()["tour"])
    assert [(each["abstract_origin"], int(each["call_line"])) for each in outer] == [
        ("add", line_of(tour, 8)),
        ("update", line_of(tour, 15)),
        ("scale", line_of(tour, 16)),
    ]
    first, second = (each.named("abstract_origin") for each in calls(outer[1]))
    assert list(first) == list(second) == ["row", "factor", "old"]
    assert first["factor"]["location"] != second["factor"]["location"]
    factors = [each.named()["factor"]["type"] for each in unit.children if each.attributes.get("name") == '"scale"']
    assert sorted(factors) == ["float64", "int64", "int64"]


@pytest.mark.parametrize("options", [{"debug": True, "opt": False}, {"lineinfo": True}])
def test_the_values_are_the_same(options):
    table, *others = arguments()
    cuda.jit(tour, **options)[1, 1](table, *others)
    assert (table[0, 0], table[1, 1], table[2, 1]) == (11.5, 1.5, 2)


def test_a_variable_that_is_never_read_may_hold_anything():
    @cuda.jit(debug=True, opt=False)
    def kernel(out):
        if out[0] > 0:
            late = 1
        for thing in (late,):
            thing = "text"
            thing = None
            thing = (np.float32, out, slice(1, None), ())
            thing = range(3)
            thing = enumerate(out)
            thing = cuda.cg.this_grid()
            thing = ENTRY  # noqa: F841
        out[0] = 7

    out = np.ones(1)
    kernel[1, 1](out)
    assert out[0] == 7 and kernel.overloads.popitem()[1].inspect_ir("cubin", cuda=True).startswith(b"\x7fELF")


def test_an_inlined_line_names_its_callers():
    specialization = compiled(lineinfo=True)
    ptx = specialization.inspect_asm()
    strings = re.findall(r"(\$\w+):\n\.b8 ([\d,]+),0\n", ptx)
    names = {label: bytes(map(int, text.split(","))).decode() for label, text in strings}
    found = re.findall(r"\.loc\t1 (\d+) \d+, function_name (\S+), inlined_at 1 (\d+)", ptx)
    calls = {(int(line), names[label], int(caller)) for line, label, caller in found}
    assert calls >= {
        (line_of(scale, 3), "scale", line_of(update, 3)),
        (line_of(update, 3), "update", line_of(tour, 15)),
        (line_of(scale, 3), "scale", line_of(tour, 16)),
    }
    assert ".debug_info" not in ptx and specialization.inspect_ir("cubin", cuda=True).startswith(b"\x7fELF")


def test_a_caller_in_a_file_with_no_code_of_its_own():
    scope = {"scale": scale}
    exec(compile("def étape(row):\n    scale(row, 2)", 'dé "jà"\\vu.py', "exec"), scope)
    middle = cuda.jit(scope["étape"], device=True)
    kernel = cuda.jit("void(float32[::1])", lineinfo=True)(lambda row: middle(row))
    specialization = kernel.overloads.popitem()[1]
    assert re.search(r"\.file\t2 \"d.*vu\.py\"", specialization.inspect_asm())
    assert specialization.inspect_ir("cubin", cuda=True).startswith(b"\x7fELF")


def test_a_function_without_source_gets_a_warning():
    with pytest.warns(errors.NumbaDebugInfoWarning, match="Could not find source for function <function <lambda>"):
        cuda.compile_ptx(eval("lambda: None"), (), debug=True, opt=False)
    with warnings.catch_warnings(action="error"):
        cuda.compile_ptx(lambda: None, (), debug=True, opt=False)
        cuda.compile_ptx(eval("lambda: None"), ())
