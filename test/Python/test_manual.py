"""The manual's examples run, and its links lead somewhere."""

import re

import pytest

import speed_chart
from harness import optimize
from manual import LINEAR, NEED_TORCH, PAGES, Reader, is_excerpt, list_blocks


@pytest.mark.parametrize("page", sorted(PAGES.keys() - NEED_TORCH))
def test_examples(page, tmp_path):
    Reader(tmp_path).follow(page)


@pytest.mark.parametrize("page", ["README.md", "getting-started.md"])
def test_ir_before_and_after_the_pass(page):
    before, after = (text for language, text in list_blocks(page) if language == "mlir")
    options = re.search(r'--fpq-quantize="(.*?)"', PAGES[page].read_text())[1]
    quantized = optimize(LINEAR, f"--fpq-quantize={options}")
    assert is_excerpt(before, LINEAR) and not is_excerpt(before, quantized)
    assert is_excerpt(after, quantized) and not is_excerpt(after, LINEAR)


def test_chart_has_the_current_figures():
    committed = speed_chart.CHART.read_text()
    assert committed == speed_chart.generate(), "run python3 tools/speed_chart.py"


def test_readme_lists_every_page():
    table = PAGES["README.md"].read_text().partition("## Documentation")[2]
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", table))
    assert listed == PAGES.keys() - {"README.md"}


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links(page):
    prose = re.sub(r"(?ms)^```.*?^```$", "", PAGES[page].read_text())
    for name, anchor in re.findall(r"\]\(([^)#: ]*)#?([\w-]*)\)", prose):
        target = PAGES[page].parent / name if name else PAGES[page]
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in (
                re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings
            )
