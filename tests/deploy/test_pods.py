"""The pods' own commands and probes, with Ray's autoscaler and a real API server.

The test plays the parts of KubeRay's operator and of the kubelet.
"""

import json
import secrets
from contextlib import ExitStack, closing

import pytest

from codes_services.client import Client
from tests.deploy.harness.api_server import api_server, manifests
from tests.deploy.harness.kubelet import Kubelet
from tests.deploy.harness.kuberay import head_host, pods
from tests.deploy.harness.machine import Network
from tests.support.processes import wait_for

pytestmark = pytest.mark.timeout(900)  # it may wait for the install


def test_workers_scale_from_zero_and_back(machine, images, tmp_path):
    objects, token = manifests("base"), secrets.token_hex(8)
    cluster, pod = objects["RayCluster", "codes"], pods(objects)
    network = Network(machine, [head_host(cluster), *set(pod) - {"head"}])
    with ExitStack() as stack:
        stack.enter_context(machine.visited())
        api = stack.enter_context(api_server(tmp_path, network.gateway))
        api.apply(objects.values())
        create = ("create", "secret", "generic")
        api.kubectl(*create, "codes-token", f"--from-literal=auth_token={token}")
        api.kubectl(*create, "codes-database", f"--from-literal=password={secrets.token_hex(8)}")
        kubelet = Kubelet(machine, images, network, api, tmp_path, stack)
        autoscaler = kubelet.start(pod["head"])["autoscaler"]
        kubelet.start(pod["postgres"])
        controller = kubelet.start(pod["controller"])["controller"]
        client = stack.enter_context(
            closing(Client(f"{network.addresses['controller']}:8000", token))
        )

        def group():
            return api.get("raycluster", "codes")["spec"]["workerGroupSpecs"][0]

        def change(path, value):
            patch = json.dumps([{"op": "replace", "path": f"/spec/{path}", "value": value}])
            api.kubectl("patch", "raycluster", "codes", "--type=json", f"--patch={patch}")

        assert group()["replicas"] == 0
        change("workerGroupSpecs/0/maxReplicas", 1)
        spec = {"dataset": "demo", "architectures": ["fully_connected"], "trials": 2, "epochs": 1}
        tuning = client.launch(spec)
        kubelet.start(pod["dashboard"])
        autoscaler.wait_until(lambda: group()["replicas"] == 1, "a request for a worker")
        worker = kubelet.start(pod["worker"])["worker"]
        wait_for(lambda: client.run(tuning["id"])["state"] == "completed", "the tuning's end")

        controller.ask_to_stop()  # which gives back its idle slots, with no minute's wait
        assert controller.wait() == 0
        change("autoscalerOptions/idleTimeoutSeconds", 1)
        autoscaler.wait_until(lambda: group()["replicas"] == 0, "the idle worker's removal")
        assert group()["scaleStrategy"]["workersToDelete"] == ["worker"]
        assert worker.wait() == 0
