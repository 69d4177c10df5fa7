"""Runs pods as a kubelet would. A pod's containers here share one image and one set of mounts."""

import base64
import re
import shutil
from contextlib import closing, suppress

import httpx

from tests.deploy.harness.container import Container, Mount

_TARGETS = {"codes-hpo": "service", "codes-hpo-worker": "worker"}
_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


class Kubelet:
    def __init__(self, machine, images, network, api, logs, stack):
        self._machine, self._images, self._network = machine, images, network
        self._api, self._logs, self._stack = api, logs, stack

    def start(self, pod):
        """Gives the processes by container name, once all probes pass."""
        name, spec = pod["metadata"]["name"], pod["spec"]
        self._api.apply([pod])
        first, security = spec["containers"][0], spec["securityContext"]
        image = self._images(_TARGETS.get(first["image"].partition(":")[0], first["image"]))
        box = Container(
            self._machine,
            image,
            name,
            [self._network],
            self._mounts(spec),
            first["securityContext"]["readOnlyRootFilesystem"],
            f"{security['runAsUser']}:{security['runAsGroup']}",
        )
        self._stack.enter_context(closing(box))
        status = '{"status": {"containerStatuses": [{"name": "any", "state": {"running": {}}}]}}'
        self._api.kubectl("patch", "pod", name, "--subresource=status", f"--patch={status}")
        for container in spec.get("initContainers", []):
            process = self._process(box, container)
            assert process.wait() == 0, process.log.read_text()
        processes = {c["name"]: self._process(box, c) for c in spec["containers"]}
        for container in spec["containers"]:
            self._wait_for_probes(processes[container["name"]], container)
        return processes

    def _secret(self, name):
        data = self._api.get("secret", name)["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def _folder(self, files, group):
        folder = self._machine.new_folder()
        path = self._machine.outside(folder)
        for name, content in files.items():
            (path / name).write_text(content)
        shutil.chown(path, group=group)
        path.chmod(0o2775)
        return folder

    def _mounts(self, spec):
        group, folders = spec["securityContext"]["fsGroup"], {}
        for volume in spec["volumes"]:
            files = self._secret(volume["secret"]["secretName"]) if "secret" in volume else {}
            folders[volume["name"]] = self._folder(files, group)
        mounts = [
            Mount(folders[mount["name"]], mount["mountPath"], mount.get("readOnly", False))
            for mount in spec["containers"][0]["volumeMounts"]
        ]
        if spec.get("automountServiceAccountToken", True):
            files = {"token": self._api.token, "ca.crt": self._api.certificate.read_text()}
            mounts.append(Mount(self._folder(files, group), _ACCOUNT, read_only=True))
        return mounts

    def _process(self, box, container):
        variables = {
            "KUBERNETES_SERVICE_HOST": self._api.host,
            "KUBERNETES_SERVICE_PORT_HTTPS": str(self._api.port),
        }
        for source in container.get("envFrom", []):
            variables |= self._api.get("configmap", source["configMapRef"]["name"])["data"]
        variables |= {v["name"]: self._value(v, container) for v in container["env"]}
        command = container.get("command", [*box.image.entrypoint, *box.image.command])
        command = [re.sub(r"\$\((\w+)\)", lambda m: variables[m[1]], word) for word in command]
        return box.start(command, variables, self._logs / f"{box.name}-{container['name']}.log")

    def _value(self, variable, container):
        match variable:
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                return self._secret(name)[key]
            case {"valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}}:
                return container["resources"]["limits"]["cpu"]
        return variable["value"]

    def _wait_for_probes(self, process, container):
        def passes(probe):
            if "exec" in probe:
                return process.succeeds(*probe["exec"]["command"])
            ports = {port["name"]: port["containerPort"] for port in container["ports"]}
            host, get = self._network.addresses[process.container.name], probe["httpGet"]
            with suppress(httpx.TransportError):
                url = f"http://{host}:{ports[get['port']]}{get['path']}"
                return httpx.get(url, trust_env=False).is_success

        for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
            if kind in container:
                process.wait_until(lambda probe=container[kind]: passes(probe), kind)
