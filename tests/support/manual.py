"""Read the examples out of a page of the manual."""

import re
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[2]
_BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def blocks(page):
    """Return each block's language, the file that it stands for, and its text."""
    return _BLOCK.findall(page.read_text())


def lay_out(page):
    """Fill the working folder with the shop example, and then with the page's own files."""
    shutil.copytree(ROOT / "docs/examples/shop", ".", dirs_exist_ok=True)
    for _, name, text in blocks(page):
        if name:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)


def sessions(page):
    """Yield each command of the page's console blocks, with its output."""
    for language, _, text in blocks(page):
        if language == "console":
            yield from re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE)
