"""Settings and fixtures for every test."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings

from agentkit.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def no_image_model():
    """It is 813 MB. The tests of pictures name a tiny one."""
    with patch("agentkit.encoders.presets.PICTURE_MODEL", None):
        yield


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


@pytest.fixture(scope="session")
def cli():
    """Run `agentkit ARGUMENTS` in this process."""

    def run(*arguments):
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err):
            status = main([str(argument) for argument in arguments])
        return Outcome(status, out.getvalue(), err.getvalue())

    return run


@pytest.fixture(scope="session")
def leases():
    return Path(__file__).parents[1] / "examples" / "leases"


@pytest.fixture(scope="session")
def lease_index(leases, tmp_path_factory):
    """The example leases, with pages, under the keyword preset. Only read it."""
    from agentkit import Index

    with Index(tmp_path_factory.mktemp("leases") / "index", preset="keyword") as index:
        index.add(leases, pages=True)
        yield index
