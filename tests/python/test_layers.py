"""Folders depend only on what docs/architecture.md allows."""

import re

import pytest

from support import REPOSITORY

FOLDERS = sorted(
    {
        str(path.parent.relative_to(REPOSITORY))
        for pattern in ("*/*.c", "backends/*/*.c")
        for path in REPOSITORY.glob(pattern)
    }
    - {"backends", "examples"}
)


def allowed_folders(folder):
    table = (REPOSITORY / "docs" / "architecture.md").read_text()
    row = re.search(rf"^\| `{folder}` \|.*\|(.*)\|$", table, re.MULTILINE)
    assert row, f"docs/architecture.md has no row for {folder}"
    return tuple(f"{name}/" for name in (folder, *re.findall(r"`([\w/]+)`", row[1])))


@pytest.mark.parametrize("folder", FOLDERS)
def test_includes_follow_the_table(folder):
    shared = ("backends/backends.h", "backends/runtime_text.h", "backends/cache.h")
    allowed = allowed_folders(folder) + (shared if folder.startswith("backends/") else ())
    strays = [
        f"{path.relative_to(REPOSITORY)} uses {used}"
        for path in (REPOSITORY / folder).rglob("*.[ch]")
        for used in re.findall(r'^#include "(.*/.*)"', path.read_text(), re.MULTILINE)
        if not used.startswith(allowed)
    ]
    assert not strays


def test_one_file_holds_the_private_names_of_pytorch():
    imported = r"^ *(from|import) torch\S*(\._|\.experimental| import .*\b_)"
    attribute = r"(?<!self)(?<!aten)(?<!fuseplan)(?<!['\"])\._[A-Za-z]"
    users = [
        path.name
        for path in (REPOSITORY / "python" / "fuseplan" / "_torch").glob("*.py")
        if re.search(f"{imported}|{attribute}", re.sub("#.*", "", path.read_text()), re.MULTILINE)
    ]
    assert users == ["private.py"]
