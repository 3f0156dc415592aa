"""The agent as a program: its command line, its privileges, and what it says of itself."""

import pytest

from palisade_lab.base import CHECKOUT


@pytest.fixture
def agent():
    return CHECKOUT / "build/sanitize/palisade-agent"
