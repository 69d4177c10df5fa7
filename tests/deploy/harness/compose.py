"""`docker compose up` without an engine."""

import json
import os
from contextlib import closing
from functools import cache
from graphlib import TopologicalSorter

from tests.deploy.harness.container import Container, Mount
from tests.deploy.harness.machine import Network
from tests.deploy.harness.tools import ROOT, output, plain_environment, tool


@cache
def config(*overrides):
    files = [f"--file={name}" for name in ("docker-compose.yml", *overrides)]
    command = [tool("docker-compose"), f"--env-file={os.devnull}", *files, "config"]
    return json.loads(output(*command, "--format=json", cwd=ROOT, env=plain_environment()))


def _replicas(name, service):
    count = service.get("deploy", {}).get("replicas")
    return [f"{name}-{i + 1}" for i in range(count)] if count else [name]


class Project:
    def __init__(self, machine, images, logs):
        self._machine, self._images, self._logs = machine, images, logs
        self._services = config()["services"]
        needs = {name: service.get("depends_on", {}) for name, service in self._services.items()}
        self._order = list(TopologicalSorter(needs).static_order())
        self.volumes = {name: machine.new_folder() for name in config()["volumes"]}
        self.networks = {
            name: Network(machine, self._members(name), network.get("internal", False))
            for name, network in config()["networks"].items()
        }
        self.running = {}

    def _members(self, network):
        return [
            replica
            for name, service in self._services.items()
            if network in service.get("networks", {})
            for replica in _replicas(name, service)
        ]

    def __getitem__(self, name):
        return self.running[name][0]

    def up(self, *names):
        """As with `--wait`. Without names, every service."""
        for name in names or self._order:
            self._start(name)
        for name in self.running:
            if "healthcheck" in self._services[name]:
                self._wait(name, "service_healthy")

    def _start(self, name):
        if name in self.running:
            return
        service = self._services[name]
        for other, dependency in service.get("depends_on", {}).items():
            self._start(other)
            self._wait(other, dependency["condition"])
        self.running[name] = []
        for replica in _replicas(name, service):
            networks = [self.networks[network] for network in service.get("networks", {})]
            box = self._container(service, replica, networks)
            command = [*box.image.entrypoint, *(service["command"] or box.image.command)]
            log = self._logs / f"{replica}.log"
            self.running[name].append(box.start(command, service.get("environment", {}), log))

    def _container(self, service, name, networks):
        image = self._images(service.get("build", {}).get("target") or service["image"])
        mounts = [
            Mount(self.volumes[v["source"]], v["target"], v.get("read_only", False), True)
            for v in service["volumes"]
        ]
        return Container(self._machine, image, name, networks, mounts, user=service.get("user"))

    def run(self, name, *command, **options):
        """As `docker compose run --rm --no-deps`."""
        with closing(self._container(self._services[name], name, ())) as box:
            return box.run(*command, **options)

    def _wait(self, name, condition):
        for process in self.running[name]:
            if condition == "service_completed_successfully":
                assert process.wait() == 0, process.log.read_text()
            elif condition == "service_healthy":
                form, *check = self._services[name]["healthcheck"]["test"]
                assert form == "CMD"
                process.wait_until(lambda p=process, c=check: p.succeeds(*c), f"{name}'s health")

    def url(self, name):
        """Where the service's published port leads, from the machine."""
        (port,) = self._services[name]["ports"]
        (network,) = set(self._services[name]["networks"]) - {
            name for name, network in config()["networks"].items() if network.get("internal")
        }
        return f"http://{self.networks[network].addresses[name]}:{port['target']}"

    def down(self):
        """Stop the services in compose's order and keep the volumes. Gives the exit statuses."""
        statuses = {}
        for name in reversed(self._order):
            if "healthcheck" in self._services[name]:
                for process in self.running[name]:
                    process.ask_to_stop()
                statuses |= {p.container.name: p.wait() for p in self.running[name]}
        self.close()
        return statuses

    def close(self):
        while self.running:
            for process in self.running.popitem()[1]:
                process.container.close()
