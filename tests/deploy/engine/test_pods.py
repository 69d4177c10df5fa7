"""The manifests' pods on Podman, with Ray's autoscaler and a real API server.

The test plays the part of KubeRay's operator.
"""

import json
import secrets
from contextlib import ExitStack, closing

import pytest

from codes_services.client import Client
from tests.deploy.harness.api_server import api_server, manifests
from tests.deploy.harness.kube_play import play, secret, wait_for_probes, wait_while_running
from tests.deploy.harness.kuberay import pods
from tests.deploy.harness.tools import output
from tests.support.processes import wait_for

GATEWAY = "10.200.0.1"


@pytest.fixture
def network(engine):
    if engine != "podman":
        pytest.skip("needs Podman: run `make test-deploy DEPLOY_ENGINE=podman`")
    output("podman", "network", "create", f"--subnet={GATEWAY}/24", f"--gateway={GATEWAY}", "pods")
    yield "pods"
    output("podman", "network", "rm", "--force", "--time=0", "pods")


def mount_service_account(pod, api):
    """Give the autoscaler what Kubernetes gives a pod to reach the API, and return the secret."""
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
    return secret("account", {"token": api.token, "ca.crt": api.certificate.read_text()})


def test_workers_scale_from_zero_and_back(network, tmp_path):
    objects, token = manifests("base"), secrets.token_hex(8)
    pod = pods(objects)
    settings = [item for (kind, _), item in objects.items() if kind == "ConfigMap"]
    settings.append(secret("codes-token", {"auth_token": token}))
    settings.append(secret("codes-database", {"password": secrets.token_hex(8)}))
    play(pod["postgres"], network, settings)  # the gateway exists once the network has a pod
    with ExitStack() as stack:
        api = stack.enter_context(api_server(tmp_path, GATEWAY))
        api.apply(objects.values())

        def start(name, *extra):
            api.apply([pod[name]])
            status = {"status": {"containerStatuses": [{"name": name, "state": {"running": {}}}]}}
            patch = ("--subresource=status", f"--patch={json.dumps(status)}")
            api.kubectl("patch", "pod", pod[name]["metadata"]["name"], *patch)
            play(pod[name], network, [*settings, *extra])
            return wait_for_probes(pod[name])

        def group():
            return api.get("raycluster", "codes")["spec"]["workerGroupSpecs"][0]

        def change(path, value):
            patch = json.dumps([{"op": "replace", "path": f"/spec/{path}", "value": value}])
            api.kubectl("patch", "raycluster", "codes", "--type=json", f"--patch={patch}")

        def wait_for_replicas(count):
            autoscaler = f"{pod['head']['metadata']['name']}-autoscaler"
            wait_while_running(
                autoscaler, lambda: group()["replicas"] == count, f"{count} replicas"
            )

        start("head", mount_service_account(pod["head"], api))
        wait_for_probes(pod["postgres"])
        client = stack.enter_context(closing(Client(f"{start('controller')}:8000", token)))
        assert group()["replicas"] == 0
        change("workerGroupSpecs/0/maxReplicas", 1)
        tuning = client.tune("demo", architectures=["fully_connected"], trials=2, epochs=1)
        start("dashboard")
        wait_for_replicas(1)
        start("worker")
        wait_for(lambda: client.run(tuning)["state"] == "completed", "the tuning's end")

        # A controller that stops gives back its idle slots at once.
        output("podman", "stop", "--time=60", "controller-controller")
        assert output("podman", "wait", "controller-controller") == "0\n"
        change("autoscalerOptions/idleTimeoutSeconds", 1)
        wait_for_replicas(0)
        assert group()["scaleStrategy"]["workersToDelete"] == ["worker"]
        assert output("podman", "wait", "worker-worker") == "0\n"
