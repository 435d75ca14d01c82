"""A browser, and an operator that has no cluster to reach."""

import pytest

from monitoring.browser import Browser
from monitoring.lone_operator import Operator


@pytest.fixture(scope="session")
def _chromium():
    with Browser() as browser:
        yield browser


@pytest.fixture
def browser(_chromium):
    _chromium.get("about:blank")
    _chromium.complaints()
    _chromium.requests()
    return _chromium


@pytest.fixture
def operator(cluster):
    return Operator(cluster)
