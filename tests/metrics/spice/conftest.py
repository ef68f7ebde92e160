import os

import pytest

from saiten.infra.errors import InputError
from saiten.metrics.spice.parser import DEFAULT_PARSER, Parser


@pytest.fixture(scope="session")
def parser():
    """The default parser. Without it a test skips, except in CI."""
    try:
        return Parser.find(DEFAULT_PARSER)
    except InputError:
        reason = f"{DEFAULT_PARSER} is not installed; `make tools` gets it from conda-forge"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
