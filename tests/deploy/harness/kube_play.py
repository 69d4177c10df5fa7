"""Runs pods with `podman kube play`, and supplies the few things that it lacks."""

import base64
import json
import re
import subprocess
from contextlib import suppress
from copy import deepcopy

import httpx

from tests.deploy.harness.tools import output
from tests.support.processes import wait_for

_IMAGES = {"codes-hpo": "codes-test-service", "codes-hpo-worker": "codes-test-worker"}
_PROBES = ("startupProbe", "livenessProbe", "readinessProbe")


def secret(name, values):
    data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data}


def play(pod, network, objects):
    """Start a pod, with the secrets and config maps that it may use."""
    pod = deepcopy(pod)
    pod["spec"]["restartPolicy"] = "Never"
    for container in [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]:
        _adapt(container)
    documents = "\n---\n".join(map(json.dumps, [*objects, pod]))
    output("podman", "kube", "play", f"--network={network}", "-", input=documents)


def _adapt(container):
    """Remove what needs cgroups or systemd, and expand the variables in the command."""
    container["image"] = _IMAGES.get(container["image"].partition(":")[0], container["image"])
    container["imagePullPolicy"] = "Never"
    container.pop("livenessProbe", None)
    limits = container.pop("resources")["limits"]
    for variable in container["env"]:
        if field := variable.get("valueFrom", {}).get("resourceFieldRef"):
            del variable["valueFrom"]
            variable["value"] = limits[field["resource"].removeprefix("limits.")]
    values = {variable["name"]: variable.get("value") for variable in container["env"]}
    for index, word in enumerate(container.get("command", [])):
        container["command"][index] = re.sub(r"\$\((\w+)\)", lambda match: values[match[1]], word)


def inspect(name):
    return json.loads(output("podman", "container", "inspect", name))[0]


def wait_while_running(name, condition, what):
    """Wait for a condition, and fail with the container's log if the container ends first."""

    def holds():
        assert inspect(name)["State"]["Running"], output("sh", "-c", f"podman logs {name} 2>&1")
        return condition()

    wait_for(holds, what)


def wait_for_probes(pod):
    """Wait until each probe of the pod's first container passes, and return the pod's address."""
    container = pod["spec"]["containers"][0]
    name = f"{pod['metadata']['name']}-{container['name']}"

    def address():
        (network,) = inspect(name)["NetworkSettings"]["Networks"].values()
        return network["IPAddress"]

    def passes(probe):
        if "exec" in probe:
            command = ["podman", "exec", name, *probe["exec"]["command"]]
            return subprocess.run(command, capture_output=True).returncode == 0
        ports = {port["name"]: port["containerPort"] for port in container["ports"]}
        url = f"http://{address()}:{ports[probe['httpGet']['port']]}{probe['httpGet']['path']}"
        with suppress(httpx.TransportError):
            return httpx.get(url, trust_env=False).is_success

    for kind in filter(container.get, _PROBES):
        wait_while_running(name, lambda kind=kind: passes(container[kind]), f"{name}'s {kind}")
    return address()
