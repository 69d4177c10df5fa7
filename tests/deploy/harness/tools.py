"""The programs that `make deploy-tools` installs, or else the system's."""

import os
import re
import subprocess
from pathlib import Path

from tests.support import needs

ROOT = Path(__file__).parents[3]


def tool(name):
    ours = ROOT / ".deploy-tools" / "bin" / name
    return str(ours) if ours.exists() else needs.program(name)


def output(*command, text=True, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=text, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def plain_environment():
    """Without what a developer may have set for a deployment of their own."""
    theirs = ("CODES_", "COMPOSE_", "TORCH_", "KUBE")
    return {name: value for name, value in os.environ.items() if not name.startswith(theirs)}


def stage_parents():
    """Return the image or stage that each stage of the Dockerfile starts from."""
    text = (ROOT / "docker/Dockerfile").read_text()
    return {name: parent for parent, name in re.findall(r"^FROM (\S+) AS (\S+)$", text, re.M)}
