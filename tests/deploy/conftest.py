from contextlib import closing

import pytest

from tests.deploy.harness.image import Builder
from tests.deploy.harness.machine import Machine
from tests.deploy.harness.tools import ROOT
from tests.support import needs, postgres


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    with closing(Machine(tmp_path_factory.mktemp("machine"))) as running:
        yield running


@pytest.fixture(scope="session")
def images(machine):
    """Gives the image for a target of our Dockerfile, or the stand-in for PostgreSQL's."""
    programs = postgres.programs() or needs.lacking("PostgreSQL")
    ours = Builder(machine, ROOT, "docker/Dockerfile")
    folder = ROOT / "tests/deploy/harness/postgres"
    database = Builder(machine, folder, "Dockerfile", PROGRAMS=str(programs.resolve()))
    ours.build("service")  # before any test leaves the real network
    ours.build("worker")
    return lambda name: database.build("postgres") if "postgres:" in name else ours.build(name)
