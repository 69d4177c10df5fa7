"""A real kube-apiserver with etcd and the RayCluster CRD. Nothing acts on what it stores."""

import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager
from functools import cache

from ruamel.yaml import YAML

from codes_services.worker.node import free_port
from tests.deploy.harness.tools import ROOT, output, plain_environment, tool
from tests.support import needs
from tests.support.processes import wait_for


@cache
def _rendered(folder):
    return output(tool("kubectl"), "kustomize", ROOT / "k8s" / folder)


def manifests(folder):
    """A kustomization's objects, by kind and name."""
    documents = YAML(typ="safe").load_all(_rendered(folder))
    return {(item["kind"], item["metadata"]["name"]): item for item in documents}


class ApiServer:
    def __init__(self, folder, host):
        self.host, self.port, self.token = host, free_port(), secrets.token_hex(16)
        self.certificate = folder / "apiserver.crt"
        cluster = {
            "server": f"https://{host}:{self.port}",
            "certificate-authority": "apiserver.crt",
        }
        context = {"cluster": "test", "user": "test", "namespace": "codes"}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        }
        (folder / "config").write_text(json.dumps(config))
        ours = {"KUBECONFIG": str(folder / "config"), "HOME": str(folder), "NO_PROXY": host}
        self.environment = plain_environment() | ours

    def kubectl(self, *arguments, objects=None):
        text = objects and json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects)})
        return output(tool("kubectl"), *arguments, input=text, env=self.environment)

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json"))

    def apply(self, objects, *flags):
        strict = ["--validate=strict", "--warnings-as-errors"]
        return self.kubectl("apply", "--filename=-", *strict, *flags, objects=objects)


@contextmanager
def _running(command, log):
    with log.open("w") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def api_server(folder, host="127.0.0.1"):
    crd, server = needs.shared("k8s/rayclusters-crd.json"), ApiServer(folder, host)
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (folder / "tokens").write_text(f"{server.token},test,1,system:masters\n")
    output(needs.program("openssl"), "genrsa", "-out", folder / "key", "2048")
    etcd = [
        *(tool("etcd"), f"--data-dir={folder}/etcd", f"--listen-peer-urls={peers}"),
        *(f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"),
    ]
    api = [
        *(tool("kube-apiserver"), f"--etcd-servers={clients}", f"--cert-dir={folder}"),
        *(f"--bind-address={host}", f"--advertise-address={host}", f"--secure-port={server.port}"),
        *(f"--token-auth-file={folder}/tokens", "--authorization-mode=RBAC"),
        f"--service-account-key-file={folder}/key",
        f"--service-account-signing-key-file={folder}/key",
        "--service-account-issuer=test",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--endpoint-reconciler-type=none",
        "--disable-admission-plugins=ServiceAccount",  # no controller makes the default account
    ]
    with ExitStack() as stack:
        stack.enter_context(_running(etcd, folder / "etcd.log"))
        process = stack.enter_context(_running(api, folder / "api.log"))

        def ready():
            assert process.poll() is None, (folder / "api.log").read_text()
            ask = [tool("kubectl"), "get", "--raw=/readyz"]
            return not subprocess.run(ask, env=server.environment, capture_output=True).returncode

        wait_for(ready, "the API server")
        server.kubectl("create", f"--filename={crd}")
        wait_for(lambda: "ray.io" in server.kubectl("get", "--raw=/apis"), "the CRD")
        server.apply([manifests("base")["Namespace", "codes"]])
        yield server
