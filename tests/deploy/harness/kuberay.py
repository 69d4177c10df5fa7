"""The pods that KubeRay's operator makes of a RayCluster, as far as our commands depend on it."""

from copy import deepcopy


def pod_of(template, name):
    metadata = deepcopy(template["metadata"]) | {"name": name, "namespace": "codes"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata} | {
        "spec": deepcopy(template["spec"])
    }


def _variables(cluster, **values):
    secret = {"name": cluster["spec"]["authOptions"]["secretName"], "key": "auth_token"}
    values |= {
        "RAY_AUTH_MODE": cluster["spec"]["authOptions"]["mode"],
        "RAY_CLUSTER_NAME": cluster["metadata"]["name"],
        "RAY_CLUSTER_NAMESPACE": cluster["metadata"]["namespace"],
    }
    token = {"name": "RAY_AUTH_TOKEN", "valueFrom": {"secretKeyRef": secret}}
    return [token, *({"name": name, "value": value} for name, value in values.items())]


def head_host(cluster):
    return f"{cluster['metadata']['name']}-head-svc"


def _node(cluster, template, name, kind, group, **variables):
    # Otherwise the operator would put `ray start` after our command, and add its own probes.
    assert cluster["metadata"]["annotations"]["ray.io/overwrite-container-cmd"] == "true"
    assert {"livenessProbe", "readinessProbe"} <= set(template["spec"]["containers"][0])
    pod = pod_of(template, name)
    pod["metadata"]["labels"] |= {
        "ray.io/cluster": cluster["metadata"]["name"],
        "ray.io/node-type": kind,
        "ray.io/group": group,
    }
    variables |= {"RAY_CLOUD_INSTANCE_ID": name, "RAY_NODE_TYPE_NAME": group}
    pod["spec"]["containers"][0]["env"] += _variables(cluster, **variables)
    return pod


def head_pod(cluster):
    spec, name = cluster["spec"], head_host(cluster)
    assert spec["enableInTreeAutoscaling"]
    options = spec["autoscalerOptions"]
    version = {"RAY_enable_autoscaler_v2": str(options["version"] == "v2").lower()}
    template = spec["headGroupSpec"]["template"]
    pod = _node(
        cluster, template, name, "head", "headgroup", RAY_ADDRESS="127.0.0.1:6379", **version
    )
    names = "--cluster-name $(RAY_CLUSTER_NAME) --cluster-namespace $(RAY_CLUSTER_NAMESPACE)"
    autoscaler = {
        "name": "autoscaler",
        "image": template["spec"]["containers"][0]["image"],
        "command": ["/bin/bash", "-c", "--", f"ray kuberay-autoscaler {names}"],
        "env": _variables(cluster, RAY_HEAD_POD_NAME=name, KUBERAY_CRD_VER="v1"),
        **{key: options[key] for key in ("resources", "securityContext", "volumeMounts")},
    }
    pod["spec"]["containers"].append(autoscaler)
    return pod


def worker_pod(cluster, name):
    (group,) = cluster["spec"]["workerGroupSpecs"]
    address = f"{head_host(cluster)}:6379"
    pod = _node(cluster, group["template"], name, "worker", group["groupName"], RAY_ADDRESS=address)
    worker = pod["spec"]["containers"][0]
    waiting = {
        "name": "wait-gcs-ready",
        "command": ["/bin/bash", "-c", "--", f"ray health-check --address {address}"],
        "resources": {"limits": {"cpu": "200m", "memory": "256Mi"}},
        **{key: worker[key] for key in ("image", "env", "securityContext", "volumeMounts")},
    }
    pod["spec"]["initContainers"] = [waiting]
    return pod


def pods(objects):
    """One pod of every workload in a kustomization."""
    found = {}
    for (kind, name), item in objects.items():
        if kind == "RayCluster":
            found |= {"head": head_pod(item), "worker": worker_pod(item, "worker")}
        elif kind in ("Deployment", "StatefulSet"):
            found[name] = pod_of(item["spec"]["template"], name)
            for claim in item["spec"].get("volumeClaimTemplates", []):
                volume = claim["metadata"]["name"]
                claimed = {"name": volume, "persistentVolumeClaim": {"claimName": volume}}
                found[name]["spec"]["volumes"].append(claimed)
    return found
