import pytest

from tests.chaos.stories import Story


@pytest.fixture
def story() -> Story:
    return Story()
