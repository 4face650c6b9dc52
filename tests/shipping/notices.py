"""Prints the licences of the crates that Spout is built from, given `cargo metadata` on stdin.

Most of them ask that their text goes with a binary. Crates that bundle C libraries hold those libraries' licences too.
"""

import json
import re
import sys
from pathlib import Path

LICENCE_FILE = re.compile(r"(licen[cs]e|copying|copyright|notice)(?!.*\.(rs|c|h|py|pl|pm|sh)$)", re.IGNORECASE)


def licence_texts(crate: Path) -> set[str]:
    files = (path for path in crate.rglob("*") if LICENCE_FILE.match(path.name) and path.is_file())
    return {path.read_text(encoding="utf-8", errors="replace").strip() for path in files}


def main() -> None:
    crates_by_text: dict[str, list[str]] = {}
    print("Spout is built and tested with these crates. The texts of their licences follow.\n")
    for package in sorted(json.load(sys.stdin)["packages"], key=lambda it: (it["name"], it["version"])):
        if package["source"] is None:
            continue
        crate = f"{package['name']} {package['version']}"
        print(f"{crate}: {package['license'] or 'see its text'}")
        for text in sorted(licence_texts(Path(package["manifest_path"]).parent)):
            crates_by_text.setdefault(text, []).append(crate)
    for text, crates in crates_by_text.items():
        print(f"\n{'=' * 80}\n{', '.join(crates)}\n\n{text}")


if __name__ == "__main__":
    main()
