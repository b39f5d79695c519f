"""Adds the licence notices of all that is linked into an unpacked wheel.

python scripts/manylinux/notices.py TOOLS DIST_INFO
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

DEBIAN, COMMON = Path("/usr/share/doc"), Path("/usr/share/common-licenses")
NOTICE_NAMES = ("licen", "copying", "copyright", "notice", "unlicense")


def output(command: str) -> str:
    return subprocess.check_output(command.split(), text=True)


def linked_crates() -> Iterator[dict[str, Any]]:
    """Those from outside the workspace. Macros and build scripts leave no code of their own in the wheel."""
    tree = output("cargo tree --locked --package keelback-python --edges normal,no-proc-macro --prefix none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(output("cargo metadata --locked --format-version 1 --filter-platform host-tuple"))
    return (each for each in metadata["packages"] if each["source"] and (each["name"], f"v{each['version']}") in linked)


def crate_notice(crate: dict[str, Any]) -> str:
    folder = Path(crate["manifest_path"]).parent
    files = sorted(file for file in folder.iterdir() if file.name.lower().startswith(NOTICE_NAMES) and file.is_file())
    if not (files or crate["license"]):
        sys.exit(f"{crate['name']} states no licence")
    facts = [f"{crate['name']} {crate['version']}", crate["license"], *crate["authors"], crate["repository"]]
    texts = [file.read_text(errors="replace") for file in files]
    return "\n\n".join(["\n".join(["=" * 80, *filter(None, facts)]), *(texts or ["Its package has no licence file."])])


def main(tools: Path, info: Path) -> None:
    rust = Path(output("rustc --print sysroot").strip(), "share/doc/rust")
    sources = {
        "llvm-and-mlir.txt": [DEBIAN / "llvm-22-dev/copyright"],
        "zlib.txt": [DEBIAN / "zlib1g-dev/copyright"],
        "zstd.txt": [DEBIAN / "libzstd-dev/copyright"],
        "libffi.txt": [DEBIAN / "libffi-dev/copyright"],
        "libstdc++.txt": [next(tools.glob("share/licenses/*/RUNTIME.LIBRARY.EXCEPTION")), COMMON / "GPL-3"],
        "rust-standard-library.html": [rust / "COPYRIGHT-library.html"],
        # For the notices that only name their licence.
        "Apache-2.0.txt": [COMMON / "Apache-2.0"],
        "MIT.txt": [rust / "licenses/MIT.txt"],
    }
    notices = {name: "\n".join(file.read_text() for file in files) for name, files in sources.items()}
    notices["rust-crates.txt"] = "\n\n".join(map(crate_notice, linked_crates()))
    (info / "licenses").mkdir(exist_ok=True)
    for name, text in notices.items():
        (info / "licenses" / name).write_text(text)
    version, rest = (info / "METADATA").read_text().split("\n", 1)
    (info / "METADATA").write_text("\n".join([version, *(f"License-File: {name}" for name in notices), rest]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
