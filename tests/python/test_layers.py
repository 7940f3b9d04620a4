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
)


def allowed_folders(folder):
    table = (REPOSITORY / "docs" / "architecture.md").read_text()
    row = re.search(rf"^\| `{folder}` \|.*\|(.*)\|$", table, re.MULTILINE)
    assert row, f"docs/architecture.md has no row for {folder}"
    return tuple(f"{name}/" for name in (folder, *re.findall(r"`([\w/]+)`", row[1])))


@pytest.mark.parametrize("folder", FOLDERS)
def test_includes_follow_the_table(folder):
    allowed = (*allowed_folders(folder), "backends/runtime_text.h")
    strays = [
        f"{path.relative_to(REPOSITORY)} uses {used}"
        for path in (REPOSITORY / folder).rglob("*.[ch]")
        for used in re.findall(r'^#include "(.*/.*)"', path.read_text(), re.MULTILINE)
        if not used.startswith(allowed)
    ]
    assert not strays
