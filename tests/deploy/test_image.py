"""What the Dockerfile's steps install."""

import json
import re
from contextlib import closing

import pytest

from tests.deploy.harness.container import Container
from tests.deploy.harness.tools import ROOT

pytestmark = pytest.mark.timeout(900)  # the first test waits for the install


@pytest.fixture
def container(machine, images):
    with closing(Container(machine, images("worker"), "test")) as box:
        yield box


def test_the_project_is_installed_and_cannot_be_changed(container):
    path = container.run("python", "-c", "import codes_core; print(codes_core.__file__, end='')")
    assert path.startswith("/opt/codes/")
    assert not container.succeeds("test", "-w", path)


def test_every_package_is_pinned(container):
    def key(name):
        return re.sub(r"[-_.]+", "-", name).lower()

    installed = {key(p["name"]) for p in json.loads(container.run("pip", "list", "--format=json"))}
    lines = (ROOT / "docker/constraints.txt").read_text().splitlines()[1:]
    pinned = {key(re.fullmatch(r"([\w.-]+)==[\w.]+", line)[1]) for line in lines}
    left = {name for name in installed - pinned if not re.match("nvidia|cuda|triton", name)}
    assert left == {"codes-hpo", "pip"}, "run `make constraints`"
