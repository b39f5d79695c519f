"""The explorer in Firefox, through Marionette, as Playwright drives only its own build of Firefox."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from test_bundles import keelback

marionette = pytest.importorskip("marionette_driver", reason="needs the marionette_driver package")
Keys = marionette.keys.Keys
EXAMPLES = Path(__file__).parents[2] / "examples"
# Port 0 lets Firefox choose a free one. The others keep it off the network.
SETTINGS = {"marionette.port": 0, "network.dns.disabled": True, "network.captive-portal-service.enabled": False}


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    program, profile = shutil.which("firefox-esr") or shutil.which("firefox"), tmp_path_factory.mktemp("profile")
    if program is None:
        pytest.skip("needs firefox on PATH")
    (profile / "user.js").write_text("".join(f'user_pref("{k}", {json.dumps(v)});\n' for k, v in SETTINGS.items()))
    keelback("explore", EXAMPLES / "block_sum.py", "-o", profile / "page.html")
    command, port = [program, "--headless", "--marionette", "--profile", profile], profile / "MarionetteActivePort"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            marionette.Wait(None, timeout=120).until(lambda _: port.exists() and port.read_text())
            client = marionette.marionette.Marionette("127.0.0.1", port=int(port.read_text()))
            client.start_session()
            client.set_window_rect(width=1280, height=800)
            yield client, (profile / "page.html").as_uri()
        finally:
            process.terminate()


class Page:
    def __init__(self, client):
        self.client = client

    def run(self, script):
        return self.client.execute_script(script, sandbox=None)

    def find(self, selector, text=""):
        return self.run(
            f"return [...document.querySelectorAll({selector!r})].find(it => it.textContent.includes({text!r}))"
        )

    def width(self, selector):
        return self.find(selector).rect["width"]

    def press(self, keys):
        self.client.actions.sequence("key", "keyboard").send_keys(keys).perform()

    def shows(self, selector, text=""):
        """Whether the line is within its pane's view."""
        row, pane = self.find(selector, text), self.find(".pane.code .scroller").rect
        return row is not None and 0 <= row.rect["y"] - pane["y"] < pane["height"]


@pytest.fixture
def page(firefox):
    """A tab in which no script may fail."""
    client, address = firefox
    client.navigate(address)
    page = Page(client)
    page.run("window.faults = []; addEventListener('error', (event) => faults.push(event.message))")
    yield page
    assert page.run("return faults") == []


def test_panes_resize_and_close(page):
    before, mouse = page.width(".pane.code"), page.client.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
    mouse.pointer_move(0, 0, origin=page.find(".source .grip")).pointer_down()
    mouse.pointer_move(-200, 0, origin="pointer").pointer_up().perform()
    assert page.width(".pane.code") == pytest.approx(before + 200, abs=3)
    page.find(".source .tools button").click()
    page.press("l")
    assert page.width(".pane.code") == page.run("return innerWidth")


def test_lines_diffs_and_reasons(page):
    page.find(".source .row", "partial[t // 32]").click()
    page.find("#steps .step", "raise-loops").click()
    assert page.shows(".code .row.kin", "kern.store")
    page.find("#steps .step", "cse").click()
    page.press("d")
    assert page.find(".added .edit").text.startswith("%")
    page.find(".source .row", "offset = 16").click()
    assert "a constant" in page.find(".absence").text


def test_keys_after_a_menu_and_search(page):
    page.find(".code option", "ssa · reconstruct-ssa").click()
    page.press(Keys.ARROW_DOWN + "j")
    assert page.find("#steps .current .label").text == "static-setitem"
    page.press("/bar.sync" + Keys.RETURN)
    assert page.find("#steps .current .label").text == "emit-ptx"
    assert page.shows(".code .cursor .match")


def test_graph_of_loop_ops(page):
    page.find("#steps .step", "raise-loops").click()
    page.press("g")
    before = page.width("svg")
    page.press("+")
    assert page.width("svg") == pytest.approx(before * 1.25, abs=2)
    page.press(Keys.ARROW_DOWN * 2 + Keys.RETURN)
    assert page.shows(".code .row.cursor", "scf.for")
