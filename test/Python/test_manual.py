"""The manual's examples run, and its links lead somewhere."""

import re

import pytest

from manual import NEED_TORCH, PAGES, Reader


@pytest.mark.parametrize("page", sorted(PAGES.keys() - NEED_TORCH))
def test_examples(page, tmp_path):
    Reader(tmp_path).follow(page)


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links(page):
    for name, anchor in re.findall(
        r"\]\(([^)#: ]*)#?([\w-]*)\)", PAGES[page].read_text()
    ):
        target = PAGES[page].parent / name if name else PAGES[page]
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in (
                re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings
            )
