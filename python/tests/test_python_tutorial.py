"""docs/python-tutorial.md, followed as it is written."""

import os
import pathlib
import re
import subprocess
import sys

ROOT = pathlib.Path(__file__).parents[2]
TUTORIAL = (ROOT / "docs/python-tutorial.md").read_text()
LISTINGS = dict(re.findall(r"(?s)\]\(\.\./examples/python-tutorial/(\S+)\):\n\n```python\n(.*?)```", TUTORIAL))


def test_the_listings_are_the_examples():
    assert LISTINGS == {file.name: file.read_text() for file in (ROOT / "examples/python-tutorial").glob("*.py")}
    assert len(LISTINGS) == TUTORIAL.count("```python")
    assert LISTINGS["double.py"] in (ROOT / "README.md").read_text()
    assert LISTINGS["double.py"].count("\n") < 10 and LISTINGS["interchange.py"].count("\n") < 30


def test_each_command_prints_what_is_shown(tmp_path):
    for name, text in LISTINGS.items():
        (tmp_path / name).write_text(text)
    programs = f"""
        python() {{ '{sys.executable}' "$@"; }}
        keelback() {{ python -c 'import sys, keelback._command as it; sys.exit(it.main())' "$@"; }}
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    sessions = "".join(re.findall(r"(?s)```console\n(.*?)```", TUTORIAL))
    for command, *shown in (part.splitlines() for part in re.split(r"(?m)^\$ ", sessions)[1:]):
        done = subprocess.run(
            programs + command + " 2>&1", shell=True, cwd=tmp_path, env=environment, text=True, stdout=subprocess.PIPE
        )
        assert done.returncode == 0, done.stdout
        assert all(line.strip(". ") in done.stdout for line in shown), done.stdout

    (tmp_path / "double.py").write_text(LISTINGS["double.py"].replace("x, x))", "x, factor))"))
    stale = subprocess.run(
        [sys.executable, "-B", "-m", "pytest", "-k", "every_stage"],
        cwd=tmp_path,
        env=environment,
        text=True,
        capture_output=True,
    )
    assert stale.returncode == 1 and "stage 'typed' is not as in its snapshot" in stale.stdout
