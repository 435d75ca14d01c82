"""The manual's pages, parsed: their code, their links and their headings."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

from harness import REPOSITORY


@dataclass(frozen=True)
class Block:
    language: str
    code: str
    place: str


@dataclass(frozen=True)
class Page:
    path: Path

    def __str__(self) -> str:
        return self.path.name

    @cached_property
    def _tokens(self) -> list[Token]:
        return MarkdownIt().enable("table").parse(self.path.read_text())

    def _inline(self, *kinds: str) -> list[Token]:
        children = (child for token in self._tokens for child in token.children or ())
        return [child for child in children if child.type in kinds]

    def blocks(self, *languages: str) -> list[Block]:
        """The blocks of code in these languages, or all. An indented block has the language ""."""
        return [
            Block(token.info, token.content, f"{self}:{token.map[0] + 1}")
            for token in self._tokens
            if token.type in ("fence", "code_block") and (not languages or token.info in languages)
        ]

    @property
    def quoted(self) -> list[str]:
        """What stands between backticks in the prose and the tables."""
        return [token.content for token in self._inline("code_inline")]

    @property
    def links(self) -> list[str]:
        """Where its links lead and its pictures come from."""
        marked = self._inline("link_open", "image")
        raw = self._inline("html_inline") + [t for t in self._tokens if t.type == "html_block"]
        in_html = re.findall(r'(?:href|src|srcset)="([^"]*)"', "".join(t.content for t in raw))
        return [token.attrGet("href") or token.attrGet("src") for token in marked] + in_html

    @property
    def anchors(self) -> list[str]:
        """The names that GitHub gives to its headings."""
        pairs = zip(self._tokens, self._tokens[1:], strict=False)
        titles = [text.content for tag, text in pairs if tag.type == "heading_open"]
        return [re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles]


PAGES = [Page(path) for path in [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]]
