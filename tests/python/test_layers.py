"""Folders depend only on what docs/architecture.md allows."""

import re

import pytest

from support import REPOSITORY

FOLDERS = sorted(path for path in (REPOSITORY / "src").iterdir() if path.is_dir())


def allowed_folders(folder):
    table = (REPOSITORY / "docs" / "architecture.md").read_text()
    row = re.search(rf"^\| `{folder}` \|.*\|(.*)\|$", table, re.MULTILINE)
    assert row, f"docs/architecture.md has no row for {folder}"
    return {folder, *re.findall(r"`(\w+)`", row[1])}


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_includes_follow_the_table(folder):
    allowed = allowed_folders(folder.name)
    strays = [
        f"{path.relative_to(REPOSITORY)} uses {used}"
        for path in folder.rglob("*.[ch]")
        for used in re.findall(r'^#include "([\w.]+)/', path.read_text(), re.MULTILINE)
        if used not in allowed
    ]
    assert not strays
