"""`keelback.ir`: reading modules, the analyses, and handles that have gone stale."""

import contextlib
import functools
import os
import random
import threading

import pytest
from keelback import cuda, errors, ir, passes

SEEDS = int(os.environ.get("KEELBACK_TEST_SEEDS", 20))
TEXT = """
func.func @scale(%x: i64, %y: f32) -> (i64, i1, f32) {
  %two = arith.constant 2 : i64
  %half = arith.constant 0.5 : f32
  %twice = arith.muli %x, %two : i64
  %less = arith.cmpi slt, %twice, %x : i64
  %part = arith.mulf %y, %half fastmath<fast> : f32
  return %twice, %less, %part : i64, i1, f32
}
"""


@passes.pattern("arith.muli")
def double_to_add(op, rewriter):
    x, factor = op.operands
    if factor.constant != 2:
        return passes.decline("the factor is not 2")
    rewriter.replace(op, rewriter.create("arith.addi", x, x))


def run(module, body):
    return module.run(passes.function_pass(name="body")(body))


def shift_rows(a):
    t = cuda.threadIdx.x
    for i in range(1, 8):
        for j in range(16):
            a[t, i, j] = a[t, i - 1, j] + 1


@pytest.fixture
def nest():
    """A function at stage `loops`, before any pass there has changed it."""
    module = cuda.jit(shift_rows).module("typed", "void(float64[:, :, ::1])")
    module.run("raise-loops")
    return module.entry


def test_ops_values_types_attributes_and_locations():
    module = ir.parse(TEXT, name="scale.mlir")
    (function,), (product,), (test,) = module.functions, module.walk("arith.muli"), module.walk("arith.cmpi")
    x, two = product.operands
    assert (function.symbol, function.arguments[0], function.parent) == ("scale", x, module.op)
    assert (x.name, x.producer, x.constant, two.constant, x.type, x.type.bits) == ("x", None, None, 2, "i64", 64)
    assert set(x.users) == {product, test} and (test, 0) in product.result.uses
    assert product.block == function.regions[0].blocks[0] and product.next == test and product.module == module
    assert test.attributes == {"predicate": "slt"} and test.attribute("predicate") == ir.Attribute("2 : i64")
    assert {"pure", "commutative"} <= product.traits
    assert (product.location.file, product.location.line) == ("scale.mlir", 5)
    assert repr(product) == "<Op %twice = arith.muli %x, %two : i64>" and repr(x) == "<Value %x: i64>"
    assert repr(module) == "<Module @scale, 7 ops>"


@pytest.mark.parametrize("stage", ["py", "ssa", "typed", "loops", "mlir"])
def test_each_stage_of_a_kernel_parses_back(stage):
    module = cuda.jit(shift_rows).module(stage, "void(float64[:, :, ::1])")
    assert str(ir.parse(str(module))) == str(module)
    assert str(ir.parse(module.to_text(generic=True, locations=True))) == str(module)
    assert any(op.location.file == __file__ for op in module.walk())


def test_named_passes_take_a_module_on_from_stage_py():
    module = cuda.jit(shift_rows).module("py", "void(float64[:, :, ::1])")
    module.run("reconstruct-ssa,infer-types", "func.func(canonicalize,cse)")
    assert len(module.walk("kern.store")) == 1


def test_mistakes_are_named():
    with pytest.raises(ir.IRError, match="<text>:1"):
        ir.parse("arith.muli %a")
    with pytest.raises(ValueError, match="did you mean 'cse'"):
        ir.parse(TEXT).run("csee")
    with pytest.raises(ValueError, match="did you mean 'arith.muli'"):
        ir.parse(TEXT).walk("arith.mulli")
    with pytest.raises(ValueError, match="no type"):
        ir.Type("3")


def test_a_notebook_gets_colours_and_text_stays_text():
    page = ir.parse('module attributes {a.note = "<script>"} {}')._repr_html_()
    assert "<span" in page and "&lt;script&gt;" in page and "<script>" not in page


def test_creating_ops_with_attributes_constants_and_regions():
    def body(function, rewriter):
        (product,), (part,), (x, y) = function.walk("arith.muli"), function.walk("arith.mulf"), function.arguments
        rewriter.before(part).replace(part, rewriter.create("arith.addf", y, rewriter.constant(1, y.type), like=part))
        narrow = rewriter.before(product).create("arith.trunci", x, type="i8")
        choice = rewriter.create_if(
            rewriter.create("arith.cmpi", narrow, rewriter.constant(255, "i8"), predicate="ult"), "i64"
        )
        for block, value in zip(choice.blocks, product.operands, strict=True):
            rewriter.at_end(block).create("scf.yield", value)
        rewriter.replace(product, choice)

    module = ir.parse(TEXT)
    run(module, body)
    assert "arith.cmpi ult" in str(module) and "-1 : i8" in str(module) and len(module.walk("scf.yield")) == 2
    assert "fastmath<fast>" in str(module.walk("arith.addf")[0])


def test_analyses_of_a_loop_nest(nest):
    (outer, inner), (load,), (store,) = nest.walk("scf.for"), nest.walk("kern.load"), nest.walk("kern.store")
    affine, dependences, strides, alias = ir.Affine(nest), ir.Dependences(nest), ir.Strides(nest), ir.Alias(nest)
    i, array = outer.induction_variable, nest.arguments[0]
    assert outer.inner_loop == inner and inner.is_innermost and store.loops_around == [inner, outer]
    assert (affine.trip_count(outer).exact, ir.Ranges(nest).of(i).least, ir.Ranges(nest).of(i).most) == (7, 1, 7)
    whole, (_, row, _) = affine.subscripts(load)
    assert (whole, row.terms, row.constant) == (array, {i: 1}, -1)
    assert strides.of_access(store, along=inner) == 8 and strides.of(i, along="x") == 0
    assert dependences.directions(store, load) == ["<="] and dependences.distance(outer, store, load) == 1
    assert dependences.find_conflict(inner) is None
    assert {effect.kind for effect in dependences.find_conflict(outer)} == {"read", "write"}
    assert alias.overlap(store, store) == "must" and alias.underlying_object(array) == "argument"
    assert ir.Divergence(nest).is_uniform(i) and not ir.Divergence(nest).is_uniform(load.result)
    assert [loop.op for loop in ir.Loops(nest).around(store.block)] == [inner, outer]
    assert ir.Dominance(nest).is_available(i, store) and not ir.Dominance(nest).is_available(i, outer)
    assert ir.CallGraph(nest.module).bottom_up() == [nest] and outer.cost > load.cost > 0


def test_liveness_and_dataflow():
    function = ir.parse(TEXT).functions[0]
    (product,), (x, y) = function.walk("arith.muli"), function.arguments
    assert {x, y, product.result} <= set(ir.Liveness(function).live_after(product))
    sources = ir.solve_dataflow(function, lambda it: {it.name}, lambda _, facts: set().union(*facts), set.union)
    assert sources[product.result] == {"x"} and sources[function.walk("arith.mulf")[0].result] == {"y"}


def test_an_analysis_follows_the_changes(nest):
    def body(function, rewriter):
        affine, inner = ir.Affine(function), function.walk("scf.for")[1]
        assert affine.trip_count(inner).exact == 16
        assert rewriter.peel(inner)
        assert affine.trip_count(inner).exact == 15

    run(nest.module, body)


@pytest.mark.parametrize(
    "transform, loops",
    [
        (lambda rewriter, outer, inner: rewriter.unroll_fully(inner), 1),
        (lambda rewriter, outer, inner: rewriter.unroll(inner, 3), 3),
        (lambda rewriter, outer, inner: rewriter.interchange(outer), 2),
        (lambda rewriter, outer, inner: rewriter.tile(outer, [2, 4]), 4),
        (lambda rewriter, outer, inner: rewriter.lower_loops(outer.function), 0),
    ],
)
def test_transformations(nest, transform, loops):
    def body(function, rewriter):
        assert transform(rewriter, *function.walk("scf.for"))

    run(nest.module, body)
    assert len(nest.walk("scf.for")) == loops


def test_a_transformation_that_declines_is_false_and_says_why(nest):
    def body(function, rewriter, context):
        declined = rewriter.interchange(function.walk("scf.for")[1])
        assert not declined and not rewriter.peel(function) and not rewriter.fuse(*function.walk("scf.for"))
        context.remark(function, declined.reason)

    before = str(nest)
    assert len(run(nest.module, body)) == 1 and str(nest) == before


def test_handles_outlast_a_pass_unless_their_op_is_erased():
    module = ir.parse(TEXT)
    (product,), (test,) = module.walk("arith.muli"), module.walk("arith.cmpi")
    result = product.result
    module.run(double_to_add, "cse")
    assert test.operands[0].producer.name == "arith.addi" and product.is_erased and "erased" in repr(product)
    for use in (lambda: product.operands, lambda: str(product), lambda: result.type, lambda: ir.Ranges(product)):
        with pytest.raises(ir.IRError, match="has been erased"):
            use()
    module.run("mlir-cse")
    with pytest.raises(ir.IRError, match="replaced the module"):
        _ = test.name


def test_a_rewriter_ends_with_its_pass():
    module, kept = ir.parse(TEXT), []
    run(module, lambda function, rewriter, context: kept.extend([rewriter, context]))
    with pytest.raises(ir.IRError, match="has ended"):
        kept[0].constant(1)
    with pytest.raises(ir.IRError, match="has ended"):
        kept[1].remark(module.op, "late")
    with pytest.raises(errors.PassError, match="has ended"):
        run(module, lambda function, rewriter: kept[0].constant(1))


def nest_without_end(function, rewriter):
    while True:
        rewriter.at_end(rewriter.create_if(rewriter.constant(True)).body)


def create_in_erased_block(function, rewriter):
    choice = rewriter.create_if(rewriter.constant(True))
    rewriter.at_end(choice.body).erase(choice)
    rewriter.constant(1)


def analyse_invalid_ir(function, rewriter):
    rewriter.erase(function.body.terminator)
    ir.Ranges(function).of(function.arguments[0])


def move_into_itself(function, rewriter):
    choice = rewriter.create_if(rewriter.constant(True))
    rewriter.at_end(choice.body).move(choice)


@pytest.mark.parametrize(
    "body, message",
    [
        (lambda f, r: r.create("arith.addi", *[ir.parse(TEXT).functions[0].arguments[0]] * 2), "another module"),
        (lambda f, r: r.erase(f), "what it runs on"),
        (lambda f, r: r.copy(f), "inside itself"),
        (lambda f, r: r.before(f.module.op), "no block"),
        (lambda f, r: r.replace(f.walk("arith.muli")[0]), "has 1 results"),
        (lambda f, r: r.set_operand(f.walk("arith.muli")[0], 2, f.arguments[0]), "no operand 2"),
        (lambda f, r: r.create("arith.addi", f.arguments[0], 1), "rewriter.constant"),
        (lambda f, r: r.create("arith.extsi", f.arguments[0]), "needs its result's type"),
        (lambda f, r: r.constant(256, "i8"), "does not fit"),
        (lambda f, r: f.module.run("cse"), "context.run"),
        (nest_without_end, "nest at most"),
        (create_in_erased_block, "has been erased"),
        (analyse_invalid_ir, "must be valid"),
        (move_into_itself, "inside itself"),
    ],
)
def test_misuse_raises(body, message):
    module = ir.parse(TEXT)
    with pytest.raises(errors.PassError, match=message):
        run(module, body)
    assert "@scale" in str(module) or "scale" in module.to_text(generic=True)


def test_another_thread_cannot_use_a_module_during_a_pass():
    seen = []

    def look(function):
        with pytest.raises(ir.IRError, match="another thread") as raised:
            function.walk()
        seen.append(raised)

    def body(function, rewriter):
        thread = threading.Thread(target=look, args=[function])
        thread.start()
        thread.join()

    run(ir.parse(TEXT), body)
    assert seen


def test_a_pass_runs_others_and_keeps_its_handles():
    def body(function, rewriter, context):
        (test,) = function.walk("arith.cmpi")
        context.run(double_to_add, "dce")
        assert test.operands[0].producer.name == "arith.addi"
        assert rewriter.attempt("flip", test, lambda: rewriter.set_attribute(test, "predicate", "sge"))

    module = ir.parse(TEXT)
    run(module, body)
    assert "arith.cmpi sge" in str(module)


def test_patterns_that_undo_each_other_or_decline_late_are_errors():
    @passes.pattern("arith.muli")
    def again(op, rewriter):
        rewriter.replace(op, rewriter.create("arith.muli", *op.operands))

    @passes.pattern("arith.muli")
    def late(op, rewriter):
        rewriter.constant(1)
        return passes.decline("too late")

    with pytest.raises(errors.InternalError, match="never settle: 'again'"):
        ir.parse(TEXT).run(again)
    with pytest.raises(errors.InternalError, match="'late' changed the IR, and then declined"):
        ir.parse(TEXT).run(late)


@pytest.mark.parametrize("seed", range(8))
def test_random_calls_raise_or_work_and_never_crash(nest, seed):
    rng, text = random.Random(seed), str(nest.module)

    def body(function, rewriter):
        ops = [function.module.op, function, *function.walk()]
        values = [value for op in ops for value in op.results + op.arguments]
        blocks = [block for op in ops for block in op.blocks]
        op, value, block = (functools.partial(rng.choice, each) for each in (ops, values, blocks))
        calls = [
            *(lambda name=name: getattr(rewriter, name)(op()) for name in ("before", "after", "erase", "move", "peel")),
            *(lambda name=name: getattr(rewriter, name)(op()) for name in ("hoist", "interchange", "split_block")),
            *(
                lambda name=name: getattr(op(), name)
                for name in ("effects", "cost", "bounds", "inner_loop", "exits_early")
            ),
            lambda: rewriter.at_end(block()),
            lambda: rewriter.replace(op(), value()),
            lambda: rewriter.replace_all_uses(value(), value()),
            lambda: rewriter.set_operand(op(), rng.randrange(3), value()),
            lambda: rewriter.fuse(op(), op()),
            lambda: rewriter.promote(op(), [op()]),
            lambda: rewriter.tile(op(), [rng.randrange(3) for _ in range(rng.randrange(3))]),
            lambda: rewriter.unroll_and_jam(op(), rng.randrange(3)),
            lambda: ops.append(rewriter.copy(op())),
            lambda: ops.append(rewriter.create("cf.br", successors=[(block(), [value()])])),
            lambda: ops.append(rewriter.create_for(value(), value(), value())),
            lambda: values.append(rewriter.add_argument(block(), "i64")),
            lambda: ir.Dependences(function).directions(op(), op()),
            lambda: ir.Strides(function).of_access(op(), op()),
            lambda: ir.Liveness(function).live_after(op()),
        ]
        for _ in range(rng.randrange(12)):
            with contextlib.suppress(ir.IRError):
                rng.choice(calls)()

    for _ in range(SEEDS):
        module = ir.parse(text)
        try:
            run(module, body)
        except errors.InternalError as error:
            assert "pass 'body' left the IR invalid" in str(error)
        else:
            module.verify()
        assert "module" in str(module)
