import pytest

from chaos.tests.stories import Story


@pytest.fixture
def story() -> Story:
    return Story()
