"""A node with a teams file, and the fixtures that these tests borrow."""

import pytest

from bucket.conftest import folder
from jax_plugin.conftest import jax
from limits.conftest import dial
from teams.members import write_teams

__all__ = ["dial", "folder", "jax"]


@pytest.fixture
def teams_file(cluster):
    return write_teams(cluster)


@pytest.fixture
def shared(cluster, teams_file):
    """A node that the teams share."""
    return cluster.add("--teams-file", teams_file)
