"""The folders depend on each other as docs/design.md says, and each pass has a test."""

import re

from harness import ROOT, call

LIB, INCLUDE, TEST = ROOT / "lib", ROOT / "include" / "fpq", ROOT / "test"


def list_folders():
    """Returns the folders of the table in docs/design.md, from the top."""
    section = (ROOT / "docs" / "design.md").read_text().split("## Folders")[1]
    table = re.search(r"(?m)(^\|.*\n)+", section)[0]
    return re.findall(r"(?m)^\| `([\w/]+)` \|", table)


def find_links():
    """Returns the folders whose libraries each folder's links, directly or not."""
    owners, links = {}, {}
    for folder in list_folders():
        text = (LIB / folder / "CMakeLists.txt").read_text()
        own, *others = re.findall(r"(?<![\w{])FPQ(?!IncGen)[A-Za-z]*\b(?!\.)", text)
        owners[own], links[folder] = folder, {folder}
        for library in others:
            assert library in owners, f"{folder} links {library}, which is below it"
            links[folder] |= links[owners[library]]
    return links


def test_the_table_has_every_folder():
    built = [path.parent for path in LIB.glob("*/**/CMakeLists.txt")]
    assert sorted(built) == sorted(LIB / folder for folder in list_folders())


def test_a_folder_includes_only_what_it_links():
    faults = []
    for folder, linked in find_links().items():
        allowed = "fpq/Compatibility.h", *(f"fpq/{name}/" for name in linked)
        for path in (*(LIB / folder).rglob("*.*"), *(INCLUDE / folder).rglob("*.*")):
            for header in re.findall(r'(?m)^#?include "(.*)"', path.read_text()):
                if header.startswith("fpq/"):
                    is_allowed = header.startswith(allowed)
                else:
                    resolved = (path.parent / header).resolve()
                    is_allowed = ".." not in header or LIB / folder in resolved.parents
                if not is_allowed:
                    faults.append(f"{path.relative_to(ROOT)} includes {header}")
    assert faults == []


def test_each_pass_and_pipeline_has_a_lit_file():
    """That of `--fpq-decompose`, in lib/Transforms, is Transforms/decompose.mlir."""
    folders = {
        name: path.parent.relative_to(INCLUDE)
        for path in INCLUDE.rglob("Passes.td")
        for name in re.findall(r'Pass<"([\w-]+)"', path.read_text())
    }
    listed = call("fpq-opt", "--help").stdout
    registered = set(re.findall(r"(?m)^ +--([\w-]*fpq[\w-]*) ", listed))
    assert registered > set(folders)
    missing = []
    for name in sorted(registered):
        stem = name.removeprefix("fpq-")
        path = TEST / folders.get(name, "Pipelines") / f"{stem}.mlir"
        runs = rf"RUN:.* --{name}(?![\w-])"
        if not (path.exists() and re.search(runs, path.read_text())):
            missing.append(str(path.relative_to(ROOT)))
    assert missing == []
