"""Docker Compose on the project's files, apart from any deployment of the developer's own."""

import json
import os
import subprocess
from functools import cache

from codes_services.worker.node import free_port
from tests.deploy.harness.tools import ROOT, output, plain_environment, tool


@cache
def config(*overrides):
    files = [f"--file={name}" for name in ("docker-compose.yml", *overrides)]
    command = [tool("docker-compose"), f"--env-file={os.devnull}", *files, "config"]
    return json.loads(output(*command, "--format=json", cwd=ROOT, env=plain_environment()))


class Project:
    """The compose file under a name and on ports of its own."""

    name = "codes-test"

    def __init__(self, **variables):
        ports = {"CODES_PORT": str(free_port()), "CODES_DASHBOARD_PORT": str(free_port())}
        self.url, self.dashboard_url = (f"http://127.0.0.1:{port}" for port in ports.values())
        self._environment = plain_environment() | ports | variables
        self._environment |= {
            "COMPOSE_FILE": str(ROOT / "docker-compose.yml"),
            "COMPOSE_PROJECT_NAME": self.name,
            "COMPOSE_DISABLE_ENV_FILE": "true",
        }

    def compose(self, *arguments):
        return output(tool("docker-compose"), *arguments, env=self._environment, input="")

    def execute(self, service, *command, index=1):
        return self.compose("exec", "-T", f"--index={index}", service, *command)

    def succeeds(self, service, *command):
        command = [tool("docker-compose"), "exec", "-T", service, *command]
        done = subprocess.run(command, env=self._environment, input=b"", capture_output=True)
        return done.returncode == 0

    def containers(self, *services):
        lines = self.compose("ps", "--all", "--format=json", *services).splitlines()
        return {container["Name"]: container for container in map(json.loads, lines)}

    def shell(self, script, folder):
        """Run a script in which `docker compose` acts on this project."""
        function = 'docker() { shift; "$0" "$@"; }'
        command = ["bash", "-ec", f"{function}\n{script}", tool("docker-compose")]
        return output(*command, env=self._environment, cwd=folder, input="")
