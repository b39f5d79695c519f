"""The explorer's page, in Chromium."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from keelback import cuda
from test_bundles import keelback

playwright = pytest.importorskip("playwright.sync_api", reason="needs the playwright package")
expect = playwright.expect

EXAMPLES = Path(__file__).parents[2] / "examples"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
HOSTILE = "</script><img src=x onerror='window.broken=1'><!--"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser):
    """A tab in which no script may fail and nothing but the page itself may be fetched."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 720}, offline=True), []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
    yield page
    page.close()
    assert not faults


@pytest.fixture(scope="module")
def block_sum(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "page.html"
    keelback("explore", EXAMPLES / "block_sum.py", "-o", path)
    return path.as_uri()


def step(page, name):
    return page.locator("#steps .step", has=page.locator(f".label:text-is('{name}')")).first


def source_line(page, text):
    return page.locator(".source .row", has_text=text).locator(".gutter")


def test_source_line_lights_every_stage(page, block_sum):
    page.goto(block_sum)
    source_line(page, "total += x[i]").click()
    pane = page.locator(".pane.code").first
    stages = {
        "input": "py.getitem",
        "infer-types": "kern.load",
        "lower-arrays": "llvm.load",
        "convert-gpu-to-nvvm": "llvm.fadd",
        "llvm-optimize": "fadd",
        "emit-ptx": "ld.global",
    }
    for name, wanted in stages.items():
        step(page, name).click()
        expect(pane.locator(".row.kin", has_text=wanted).first).to_be_in_viewport()
        expect(pane.locator(".row.kin", has_text="shfl")).to_have_count(0)
    expect(page.locator("#subject")).to_have_text("History of block_sum.py:13")


def test_value_has_a_history(page, block_sum):
    page.goto(block_sum)
    step(page, "infer-types").click()
    page.keyboard.press("/")
    page.keyboard.type("kern.floordiv")
    page.keyboard.press("Enter")
    page.locator(".pane.code .row.cursor .value").first.click()
    expect(page.locator(".source .span").first).to_be_visible()
    assert "".join(page.locator(".source .span").all_inner_texts()) == "offset //= 2"
    story = [line.split() for line in page.locator("#story button").all_inner_texts()]
    assert story[0][:2] == ["input", "made"] and "py.binop" in story[0]
    assert any(line[:2] == ["infer-types", "made"] and "kern.floordiv" in line for line in story)
    erased = page.locator("#story button", has_text="kern.floordiv").filter(has=page.locator(".erased"))
    expect(erased).to_contain_text("canonicalize")
    expect(erased).to_contain_text("by ")

    erased.click()
    expect(page.locator(".row.removed.cursor")).to_contain_text("kern.floordiv")


def test_loop_variable_is_followed_through_its_users(page, block_sum):
    page.goto(block_sum)
    step(page, "reconstruct-ssa").click()
    page.locator(".pane.code .row", has_text="^for(%total").locator("visible=true").nth(1).locator(
        ".value"
    ).first.click()
    expect(page.locator("#subject")).to_contain_text("History of the ops that use %total")
    expect(page.locator("#story")).to_contain_text("arith.addf")


def test_diff_folding_and_keys(page, block_sum):
    page.goto(block_sum)
    pane = page.locator(".pane.code").first
    expect(step(page, "static-raise")).to_have_count(0)
    step(page, "reconstruct-ssa").click()
    page.keyboard.press("j")
    expect(page.locator("#steps .current .label")).to_have_text("static-setitem")
    page.keyboard.press("d")
    expect(pane.locator(".row.added").first).to_contain_text("py.static_")
    expect(pane.locator(".row.removed", has_text="py.setitem")).to_have_count(1)
    pane.locator(".row.gap .gutter").first.click()
    expect(pane.locator(".row").first).to_contain_text("module {")

    pane.get_by_label("Compare with").select_option(label="py · input")
    expect(pane.locator(".row.removed", has_text="py.var").first).to_be_visible()
    pane.locator(".scroller").focus()
    page.keyboard.press("u")
    expect(step(page, "static-raise")).to_have_class("step unchanged")

    page.keyboard.press("ArrowLeft")
    for _ in range(9):
        page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#subject")).to_contain_text("History of block_sum.py:")
    page.keyboard.press("Escape")
    expect(page.locator(".row.kin")).to_have_count(0)


@pytest.mark.parametrize("name", ["infer-types", "raise-loops", "llvm-optimize", "emit-ptx"])
def test_graph(page, block_sum, name):
    page.goto(block_sum)
    step(page, name).click()
    page.keyboard.press("g")
    assert page.locator("svg .node").count() >= 6
    assert page.locator("svg .edge.back").count() >= 2
    page.locator("svg .node").nth(1).click()
    expect(page.locator(".pane.code .row.cursor")).to_be_in_viewport()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_theme_follows_the_system_until_it_is_switched(page, block_sum, scheme):
    def is_dark():
        return int(page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")) < 128

    page.emulate_media(color_scheme=scheme)
    page.goto(block_sum)
    assert is_dark() == (scheme == "dark")
    page.keyboard.press("t")
    assert is_dark() != (scheme == "dark")


def test_text_stays_text_and_an_error_is_shown(page, tmp_path):
    source = tmp_path / "<img src=x> é.py"
    lines = ["from keelback import cuda", "@cuda.jit('void(int64)')", "def größe(n):", f"\tprint({HOSTILE!r}, n)"]
    source.write_bytes("\ufeff".encode() + "\r\n".join(lines).encode())
    keelback("explore", source, "-o", tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    source_line(page, HOSTILE).click()
    expect(page.locator("#subject")).to_have_text("History of <img src=x> é.py:4")
    expect(page.locator(".pane.code").last.locator(".row.kin").first).to_be_visible()
    assert page.locator("img").count() == 0 and page.evaluate("window.broken") is None

    source.write_text("\n".join([*lines, f"\tn[{HOSTILE!r}]"]))
    keelback("explore", source, "-o", tmp_path / "page.html", status=1)
    page.reload()
    expect(page.locator("#error")).to_contain_text(HOSTILE)
    expect(page.locator("#steps .failed .label")).to_have_text("infer-types")
    assert page.locator("img").count() == 0


def test_long_kernel_draws_only_what_is_in_view(page, tmp_path):
    body = [f"    if x[{n}] > {n}:\n        total = total * x[{n + 1}] + {n}" for n in range(500)]
    head = ["from keelback import cuda", "@cuda.jit('void(float64[::1])')", "def long(x):", "    total = 0.0"]
    (tmp_path / "long.py").write_text("\n".join([*head, *body, "    x[0] = total"]))
    keelback("explore", tmp_path / "long.py", "-o", tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    page.locator(".source .scroller").evaluate("pane => pane.scrollTop = pane.scrollHeight")
    source_line(page, "x[500] + 499").click()
    step(page, "emit-ptx").click()
    expect(page.locator(".pane.code").last.locator(".row.kin", has_text="0d407F3000")).to_be_in_viewport()
    assert page.locator(".row").count() < 400


def test_notebook_view(page):
    def make(step):
        @cuda.jit
        def closure(x):
            x[0] += step  # "quoted" & <b>

        return closure

    kernel = make(41)
    kernel[1, 1](np.zeros(1))
    page.set_content(kernel.explore()._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator(".source .row", has_text='x[0] += step  # "quoted" & <b>').first.locator(".gutter").click()
    expect(frame.locator("#story")).to_contain_text("py.const 41")


def explore(page, folder, body, *flags, status=0):
    """Opens the page of a kernel whose body starts on line 4."""
    head = ["from keelback import cuda", "@cuda.jit('void(int64[::1], int64)')", "def kernel(x, n):"]
    (folder / "mine.py").write_text("\n".join([*head, *(f"    {line}" for line in body)]))
    keelback("explore", folder / "mine.py", "-o", folder / "page.html", *flags, status=status)
    page.goto((folder / "page.html").as_uri())


def drag(page, grip, x, y):
    box = grip.bounding_box()
    start = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(start[0] + x, start[1] + y, steps=3)
    page.mouse.up()


def width(locator):
    return locator.bounding_box()["width"]


def test_panes_have_room_and_can_be_resized_and_closed(page, block_sum):
    page.goto(block_sum)
    source, code = page.locator(".pane.source"), page.locator(".pane.code")
    word = code.locator(".word").first
    letter = width(word) / len(word.inner_text())
    assert (width(code) - width(code.locator(".gutter").first)) / letter >= 70

    before = width(code)
    drag(page, source.get_by_role("separator"), -200, 0)
    assert width(code) == pytest.approx(before + 200, abs=3)
    source.get_by_role("separator").dblclick()
    assert width(code) == pytest.approx(before, abs=3)
    steps, height = width(page.locator("#steps")), code.bounding_box()["height"]
    drag(page, page.get_by_label("Width of the steps"), -60, 0)
    drag(page, page.get_by_label("Height of the history"), 0, -100)
    assert width(page.locator("#steps")) == pytest.approx(steps - 60, abs=3)
    assert code.bounding_box()["height"] == pytest.approx(height - 100, abs=3)

    source.get_by_label("Close").click()
    page.keyboard.type("lh")
    assert width(code) == 1280 and code.bounding_box()["height"] > 660
    expect(code.get_by_label("Close")).to_be_disabled()
    page.keyboard.type("so")
    expect(code).to_have_count(2)
    expect(source_line(page, "def block_sum")).to_be_in_viewport()
    code.first.get_by_label("Close").click()
    expect(code).to_have_count(1)


def test_a_wide_window_opens_the_final_code_too(page, block_sum):
    page.set_viewport_size({"width": 1920, "height": 1000})
    page.goto(block_sum)
    expect(page.locator(".pane.code").nth(1)).to_contain_text(".version")


def test_diff_marks_the_changed_words(page, tmp_path):
    explore(page, tmp_path, ["x[0] = x[1] * n + x[2] * (n + 1)", "x[3] = (n + 1) - x[4]"])
    step(page, "cse").click()
    page.keyboard.press("d")
    old, new = (page.locator(f".row.{kind}", has_text="arith.subi") for kind in ("removed", "added"))
    (before,), (after,) = old.locator(".edit").all_inner_texts(), new.locator(".edit").all_inner_texts()
    assert before != after and re.sub(re.escape(before) + r"\b", after, old.inner_text()[1:]) == new.inner_text()[1:]


def test_the_list_counts_what_the_diff_shows(page, block_sum):
    page.goto(block_sum)
    page.keyboard.type("ud")
    compare = """buttons => buttons.map((_, at) => {
        document.querySelectorAll("#steps .step:has(.plus, .minus)")[at].click();
        const count = (selector) => document.querySelector(selector)?.textContent.slice(1) ?? "0";
        const counts = (root) => [count(`${root} .plus`), count(`${root} .minus`)];
        return [counts("#steps .current"), counts(".summary")];
    })"""
    pairs = page.locator("#steps .step:has(.plus, .minus)").evaluate_all(compare)
    assert len(pairs) > 10 and [listed for listed, _ in pairs] == [shown for _, shown in pairs]


def test_keys_go_to_the_pane_after_a_click_on_a_control(page, block_sum):
    page.goto(block_sum)
    current, menu = page.locator("#steps .current .label"), page.get_by_label("Step", exact=True)
    step(page, "infer-types").click()
    for key in ["ArrowDown"] * 5 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#subject")).to_contain_text("History of")

    menu.focus()
    menu.select_option(label="ssa · reconstruct-ssa")
    page.keyboard.press("ArrowDown")
    expect(current).to_have_text("reconstruct-ssa")
    menu.focus()
    page.keyboard.press("j")
    expect(current).to_have_text("static-setitem")
    page.get_by_role("button", name="Diff").click()
    expect(page.locator(".pane.code .scroller")).to_be_focused()

    page.get_by_role("button", name="Diff").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("svg .node").first).to_be_visible()


def test_search_scrolls_and_moves_on_through_the_steps(page, block_sum):
    page.goto(block_sum)
    current, pane = page.locator("#steps .current .label"), page.locator(".pane.code")
    page.keyboard.type("/kern.barrier")
    expect(pane.locator(".match")).to_be_in_viewport()
    first = current.inner_text()
    page.keyboard.press("Enter")
    expect(page.locator("#found")).to_contain_text("1 of 1 here")
    page.keyboard.press("Enter")
    expect(current).to_have_text("raise-loops")
    expect(pane.locator(".cursor .match")).to_be_in_viewport()
    page.keyboard.press("Shift+Enter")
    expect(current).to_have_text(first)

    page.locator("#search").fill("py.signature<")
    expect(pane.locator(".match").first).to_be_in_viewport()
    page.locator("#search").fill("bar.sync")
    expect(current).to_have_text("emit-ptx")
    expect(pane.locator(".match").first).to_be_in_viewport()


def test_a_source_line_shows_its_work_rather_than_its_constants(page, block_sum):
    page.goto(block_sum)
    source_line(page, "partial[t // 32] = total").click()
    for name, work in {"cse": "kern.store", "raise-loops": "kern.store", "lower-arrays": "llvm.store"}.items():
        step(page, name).click()
        expect(page.locator(".pane.code .row.kin", has_text=work)).to_be_in_viewport()


def test_a_line_without_code_says_why(page, tmp_path):
    body = ["limit = 7", "unused = n * n", "x[0] = n ^ x[1]", "# a remark", "same = n * 3 + limit", "x[2] = same"]
    explore(page, tmp_path, [*body, "again = n * 3 + limit", "x[3] = again"])
    step(page, "emit-ptx").click()
    reasons = {
        "limit = 7": "Line 4 has no code here: .* a constant",
        "unused =": "Line 5 has no code here: canonicalize erased its last op",
        "# a remark": "no op was made of it",
        "again =": "cse found that mine.py:8 computes the same",
    }
    source_line(page, "n ^ x[1]").click()
    expect(page.locator(".absence")).to_be_hidden()
    for line, reason in reasons.items():
        source_line(page, line).click()
        expect(page.locator(".absence")).to_contain_text(re.compile(reason))
    page.get_by_role("button", name="Show cse").click()
    expect(page.locator(".row.removed.kin").first).to_be_in_viewport()


@pytest.mark.parametrize(("fault", "failed"), [("x[0] = x.missing", "infer-types"), ("x[0] = = 1", "input")])
def test_a_page_opens_at_its_error(page, tmp_path, fault, failed):
    body = [f"x[{n}] = n" for n in range(80)]
    explore(page, tmp_path, body)
    explore(page, tmp_path, [*body, fault], status=1)
    expect(page.locator("#error")).to_contain_text("mine.py:84")
    expect(page.locator("#story button").first).to_contain_text("mine.py:84")
    expect(page.locator("#steps .current.failed .label")).to_have_text(failed)
    expect(source_line(page, fault)).to_be_in_viewport()
    page.keyboard.type("jkdgnc")


def test_an_error_in_another_file_opens_that_file(page, tmp_path):
    (tmp_path / "helpers.py").write_text("from keelback import cuda\n@cuda.jit\ndef broken(n):\n    return n.missing\n")
    source = "from keelback import cuda\nfrom helpers import broken\n@cuda.jit\ndef kernel():\n    broken(1)\n"
    (tmp_path / "mine.py").write_text(source)
    keelback("explore", tmp_path / "mine.py", "--kernel", "kernel", "-o", tmp_path / "page.html", status=1)
    page.goto((tmp_path / "page.html").as_uri())
    expect(page.locator("#subject")).to_have_text("History of helpers.py:4")
    expect(source_line(page, "n.missing")).to_be_in_viewport()


def test_a_file_that_cannot_be_read_leaves_no_old_page(page, tmp_path):
    explore(page, tmp_path, ["x[0] = n"])
    keelback("explore", tmp_path / "gone.py", "-o", tmp_path / "page.html", status=1)
    page.reload()
    expect(page.locator("#error")).to_contain_text("gone.py")
    page.keyboard.type("sjxg/a\n")

    (tmp_path / "bad.mlir").write_text("func.func (")
    keelback("explore", tmp_path / "bad.mlir", "-o", tmp_path / "bad.mlir", status=1)
    assert (tmp_path / "bad.mlir").read_text() == "func.func ("


def test_graph_zooms_and_follows_the_keys(page, block_sum):
    page.goto(block_sum)
    page.keyboard.press("g")
    graph, before = page.locator("svg"), width(page.locator("svg"))
    page.get_by_label("Zoom in").click()
    page.keyboard.press("+")
    assert width(graph) == pytest.approx(before * 1.25**2, abs=2)
    page.keyboard.press("0")
    expect(graph).to_be_in_viewport(ratio=0.99)
    fitted = width(graph)
    graph.dispatch_event("wheel", {"deltaY": -100, "ctrlKey": True, "bubbles": True})
    assert width(graph) > fitted

    page.keyboard.press("Enter")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    label = page.locator("svg .node.cursor .heading").text_content().split()[0]
    page.keyboard.press("Enter")
    expect(page.locator(".pane.code .row.cursor")).to_contain_text(label)


def test_stage_loops_has_lines_histories_and_a_graph(page, block_sum):
    page.goto(block_sum)
    step(page, "raise-loops").click()
    pane = page.locator(".pane.code")
    source_line(page, "for i in range").click()
    loop = pane.locator(".row.kin", has_text="scf.for")
    expect(loop).to_be_in_viewport()
    loop.locator(".gutter").click()
    expect(page.locator("#subject")).to_contain_text("block_sum.py:12")
    story = [line.split() for line in page.locator("#story button").all_inner_texts()]
    assert {("raise-loops", "made"), ("lower-loops", "erased")} <= {tuple(it[:2]) for it in story if "scf.for" in it}

    load = pane.locator(".row", has_text="kern.load %x[")
    load.locator(".value").last.click()
    expect(page.locator("#subject")).to_contain_text("History of the ops that use %")
    expect(loop.locator(".chosen")).to_have_count(1)
    load.locator(".gutter").click()
    step(page, "lower-arrays").click()
    expect(pane.locator(".row.kin", has_text="llvm.load")).to_be_in_viewport()

    step(page, "raise-loops").click()
    page.keyboard.press("g")
    headings = [text.split("  ")[0] for text in page.locator("svg .heading").all_text_contents()]
    assert [headings.count(name) for name in ("for", "while", "then", "end if")] == [2, 1, 2, 2]
    # Each of three loops has four edges, and each of two branches three.
    expect(page.locator("svg .edge")).to_have_count(18)
    expect(page.locator("svg .edge.back")).to_have_count(3)
