"""Tells a model's licence from a licence key, or a notice to someone, by its name."""

import re

TITLE = re.compile(r"licen[cs]es?|notices?|copying|use[-_ ]policy", re.IGNORECASE)
EXTENSION = re.compile(r"\.(docx|html?|markdown|md|pdf|rst|rtf|txt)$", re.IGNORECASE)
#: The words that may go with a title. They say which licence it is, or of what.
QUALIFIER = re.compile(
    r"acceptable|agreement|and|code|commercial|community|data|model|models|non|open"
    r"|party|rd|research|software|source|terms|third|thirdparty|weights"
    r"|agpl|apache|bsd|by|cc|clause|gpl|lesser|lgpl|lib|mit|mpl|nc|nd|sa"
    r"|openrail|rail|m|deepseek|falcon|gemma|llama|meta|mistral|nvidia|qwen"
    r"|cn|en|zh|(a|l)?gplv|v",
    re.IGNORECASE,
)
#: What to download from the hub, whose patterns are too weak to decide.
PATTERNS = [
    "*" + "".join(f"[{letter}{letter.upper()}]" for letter in word) + "*"
    for word in ("licence", "license", "notice", "copying", "policy")
]


def is_licence(name: str) -> bool:
    stem = EXTENSION.sub("", name)
    if not (title := TITLE.search(stem)):
        return False
    before, after = stem[: title.start()], stem[title.end() :]
    # A title in capitals may follow any maker's name, as in "Tongyi Qianwen LICENSE".
    if title[0] in ("LICENSE", "LICENCE") and before.endswith(("-", "_", " ")):
        before = ""
    words = re.findall(r"[^-_ .\d]+", f"{before} {after}")
    return all(map(QUALIFIER.fullmatch, words))
