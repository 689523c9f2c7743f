"""The README and the pages under docs/, cut into prose and fenced blocks."""

import re
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[3]
FENCED = re.compile(
    r"^(?: *<!-- (?P<mark>[^\n]*) -->\n)? *```(?P<info>[^\n]*)\n(?P<code>.*?)^ *```$", re.M | re.S
)


@dataclass(frozen=True)
class Block:
    """`mark` and `argument` are the two halves of a comment such as `file: train.py` above it."""

    place: str
    info: str
    code: str
    mark: str
    argument: str

    @property
    def language(self) -> str:
        return self.info.split(",")[0]

    @property
    def commands(self) -> str:
        """What is typed in a block of shell."""
        if self.language == "console":
            return "".join(re.findall(r"^\$ (.*\n)", self.code, re.M))
        return self.code


@dataclass(frozen=True)
class Page:
    path: Path
    text: str

    @property
    def name(self) -> str:
        return str(self.path.relative_to(CHECKOUT))

    @property
    def prose(self) -> str:
        return FENCED.sub("", self.text)

    @property
    def blocks(self) -> list[Block]:
        return [self._block(found) for found in FENCED.finditer(self.text)]

    @property
    def anchors(self) -> set[str]:
        """As GitHub makes them of headings."""
        headings = re.findall(r"^#+ (.*)", self.prose, re.M)
        return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}

    def _block(self, found: re.Match[str]) -> Block:
        line = self.text.count("\n", 0, found.start("info")) + 1
        mark, _, argument = (found["mark"] or "").partition(": ")
        return Block(f"{self.name}:{line}", found["info"], found["code"], mark, argument)


PAGES = {
    path: Page(path, path.read_text())
    for path in [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]
}


def quoted(prose: str) -> list[str]:
    """What stands between backticks."""
    return [" ".join(it.split()) for it in re.findall(r"`([^`]+)`", prose)]
