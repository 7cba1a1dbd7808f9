"""Prints the licences of the crates that this platform's wheel links, and of the C code in them."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
Crate = dict[str, Any]

LICENCE_FILE = re.compile(r"(?i)(un)?licen[cs]e|copying|copyright|notice|readme\.ijg")
# xz's scripts are under the GPL, and zstd offers it as a second choice. Neither binds a wheel.
NOT_OURS = re.compile(r"\s*GNU (LESSER )?GENERAL PUBLIC LICENSE")
ACCEPTED = {
    *(
        "0BSD",
        "Apache-2.0",
        "BSD-2-Clause",
        "BSD-3-Clause",
        "BSL-1.0",
        "bzip2-1.0.6",
        "CC0-1.0",
        "IJG",
    ),
    *("ISC", "MIT", "MIT-0", "Unicode-3.0", "Unlicense", "Zlib"),
}


def cargo(*args: str) -> str:
    return subprocess.check_output(["cargo", *args, "--locked"], cwd=ROOT, text=True)


def linked() -> list[Crate]:
    """The binding's dependencies, without those that only run during the build."""
    edges = ["--edges", "normal,no-proc-macro", "--prefix", "none"]
    tree = cargo("tree", "--package", "feedmill-py", *edges)
    wanted = {tuple(line.split()[:2]) for line in tree.splitlines()}
    host = subprocess.check_output(["rustc", "--print", "host-tuple"], text=True).strip()
    crates = json.loads(cargo("metadata", "--format-version=1", "--filter-platform", host))
    return [
        c for c in crates["packages"] if c["source"] and (c["name"], f"v{c['version']}") in wanted
    ]


def is_accepted(expression: str) -> bool:
    """Whether each part of an SPDX expression offers a licence that a notice satisfies."""
    return all(ACCEPTED & set(re.findall(r"[\w.-]+", part)) for part in expression.split(" AND "))


def texts(crate: Crate) -> Iterator[str]:
    for path in sorted(Path(crate["manifest_path"]).parent.rglob("*")):
        if path.is_file() and LICENCE_FILE.match(path.name) and path.suffix != ".rs":
            text = path.read_text(encoding="utf-8", errors="replace").strip()
            if not NOT_OURS.match(text):
                yield text


def main() -> None:
    lines = [
        "Feedmill's binary holds Rust's standard library (MIT OR Apache-2.0) and these crates.",
        "",
    ]
    owners = defaultdict(list)
    for crate in linked():
        name, licence = f"{crate['name']} {crate['version']}", crate["license"] or "none stated"
        if not is_accepted(licence):
            sys.exit(f"error: the licence of {name} is {licence}; see ACCEPTED in {__file__}")
        found = dict.fromkeys(texts(crate))
        # Where a crate ships no text, its authors are the copyright notice.
        authors = "" if found else f", by {', '.join(crate['authors']) or crate['repository']}"
        lines.append(f"{name}: {licence}{authors}")
        for text in found:
            owners[text].append(name)
    for text, names in owners.items():
        lines += ["", "=" * 80, f"From {', '.join(names)}:", "", text]
    sys.stdout.buffer.write("\n".join([*lines, ""]).encode())


if __name__ == "__main__":
    main()
