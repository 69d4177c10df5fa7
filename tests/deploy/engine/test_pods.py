"""The manifests' pods on Podman, with Ray's autoscaler and a real API server.

The test plays the parts of the kubelet and of KubeRay's operator.
"""

import json
import secrets
from contextlib import ExitStack, closing

import pytest

from codes_services.client import Client
from tests.deploy.harness.api_server import api_server, manifests
from tests.deploy.harness.kuberay import pods
from tests.deploy.harness.pod_runner import PodRunner, wait_for_probes, wait_while_running
from tests.deploy.harness.tools import output
from tests.support import datasets
from tests.support.processes import wait_for

GATEWAY = "10.200.0.1"  # in the network namespace that `make test-deploy` makes

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def network(engine):
    if engine != "podman":
        pytest.skip("needs Podman: run `make test-deploy DEPLOY_ENGINE=podman`")
    output("podman", "network", "create", f"--subnet={GATEWAY}/24", f"--gateway={GATEWAY}", "pods")
    yield "pods"
    output("podman", "network", "rm", "pods")


def mount_service_account(pod, api):
    """Give the autoscaler what Kubernetes gives a pod to reach the API, and return its files."""
    autoscaler, path = pod["spec"]["containers"][1], "/var/run/secrets/kubernetes.io/serviceaccount"
    pod["spec"]["volumes"].append({"name": "account", "secret": {"secretName": "account"}})
    autoscaler["volumeMounts"] = [
        *autoscaler["volumeMounts"],
        {"name": "account", "mountPath": path},
    ]
    autoscaler["env"] += [
        {"name": "KUBERNETES_SERVICE_HOST", "value": api.host},
        {"name": "KUBERNETES_SERVICE_PORT_HTTPS", "value": str(api.port)},
    ]
    return {"token": api.token, "ca.crt": api.certificate.read_text()}


def test_workers_scale_from_zero_and_back(network, tmp_path):
    objects, token = manifests("base"), secrets.token_hex(8)
    pod = pods(objects)
    data = {name: item["data"] for (kind, name), item in objects.items() if kind == "ConfigMap"}
    data["codes-token"] = {"auth_token": token}
    data["codes-database"] = {"password": secrets.token_hex(8)}
    with ExitStack() as stack:
        runner = stack.enter_context(closing(PodRunner(network, tmp_path, data)))
        runner.start(pod["postgres"])  # the gateway exists once the network has a container
        api = stack.enter_context(api_server(tmp_path, GATEWAY))
        api.apply(objects.values())

        def start(name):
            api.apply([pod[name]])
            status = {"status": {"containerStatuses": [{"name": name, "state": {"running": {}}}]}}
            patch = ("--subresource=status", f"--patch={json.dumps(status)}")
            api.kubectl("patch", "pod", pod[name]["metadata"]["name"], *patch)
            runner.start(pod[name])
            return wait_for_probes(pod[name])

        def group():
            return api.get("raycluster", "codes")["spec"]["workerGroupSpecs"][0]

        def change(path, value):
            patch = json.dumps([{"op": "replace", "path": f"/spec/{path}", "value": value}])
            api.kubectl("patch", "raycluster", "codes", "--type=json", f"--patch={patch}")

        def wait_for_replicas(count):
            wait_while_running("autoscaler", lambda: group()["replicas"] == count, "the replicas")

        data["account"] = mount_service_account(pod["head"], api)
        start("head")
        wait_for_probes(pod["postgres"])
        client = stack.enter_context(closing(Client(f"{start('controller')}:8000", token)))
        assert group()["replicas"] == 0
        change("workerGroupSpecs/0/maxReplicas", 1)
        dataset = datasets.write(tmp_path / "data.h5", datasets.decay())
        tuning = client.tune(dataset, architectures=["fully_connected"], trials=2, epochs=1)
        start("dashboard")
        wait_for_replicas(1)
        start("worker")
        wait_for(lambda: client.run(tuning)["state"] == "completed", "the tuning's end")

        # A controller that stops gives back its idle slots at once.
        output("podman", "stop", "--time=60", "controller")
        assert output("podman", "wait", "controller") == "0\n"
        change("autoscalerOptions/idleTimeoutSeconds", 1)
        wait_for_replicas(0)
        assert group()["scaleStrategy"]["workersToDelete"] == ["worker"]
        assert output("podman", "wait", "worker") == "0\n"
