"""The manual's links lead somewhere, and its pages can all be found."""

from urllib.parse import unquote, urlsplit

import pytest

from harness import REPOSITORY
from manual.pages import PAGES, Page


def targets(page):
    """The file and the anchor of each link that stays in the repository."""
    for link in map(urlsplit, page.links):
        if not link.scheme:
            file = page.path.parent / unquote(link.path) if link.path else page.path
            yield file.resolve(), link.fragment


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_relative_links_lead_to_a_file_and_a_heading_in_it(page):
    for file, anchor in targets(page):
        assert file.exists(), f"there is no {file}"
        assert not anchor or anchor in Page(file).anchors, f"{file.name} has no #{anchor}"


def test_the_readme_links_to_every_page():
    readme, *others = PAGES

    assert {page.path for page in others} - {file for file, _ in targets(readme)} == set()


def test_every_picture_is_shown_somewhere():
    shown = {file for page in PAGES for file, _ in targets(page)}

    assert set(REPOSITORY.glob("docs/images/*")) - shown == set()
