"""The compose files, as `docker compose config` reads them, and the Dockerfile."""

import re

import pytest

from tests.deploy.harness.compose import config
from tests.deploy.harness.tools import stage_parents

GPU = "docker-compose.gpu.yml"
PARENTS = stage_parents()
EXACT_TAG = r"[a-z]+:\d+\.\d+(\.\d+)?-[a-z-]+"


@pytest.fixture(params=[(), (GPU,)], ids=["cpu", "gpu"])
def services(request):
    return config(*request.param)["services"]


def test_ports_are_published_on_loopback(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert sorted((p["host_ip"], p["published"]) for p in ports) == [
        ("127.0.0.1", "8000"),
        ("127.0.0.1", "8080"),
    ]


def test_lasting_services_are_checked_and_restarted(services):
    for name in set(services) - {"secrets"}:
        assert services[name]["healthcheck"]["test"], name
        assert services[name]["restart"] == "unless-stopped", name


def test_workers_have_nothing_that_replicas_would_fight_over(services):
    assert not {"ports", "container_name", "hostname"} & set(services["worker"])
    assert all(volume["read_only"] for volume in services["worker"]["volumes"])


def test_no_secret_is_written_down(services):
    for service in services.values():
        for name, value in service.get("environment", {}).items():
            assert name.endswith("_FILE") or not re.search("PASSWORD|TOKEN", name)
            assert not re.search(r"://[^/]*:[^/]*@", value)


def test_the_override_gives_gpus_to_workers_with_the_cuda_image():
    worker = config(GPU)["services"]["worker"]
    assert worker["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    assert PARENTS[worker["build"]["target"]] == "worker"
    assert worker["image"] != config()["services"]["worker"].get("image")


def test_images_that_are_pulled_have_exact_tags(services):
    pulled = [service["image"] for service in services.values() if "build" not in service]
    for image in [*pulled, *set(PARENTS.values()) - set(PARENTS)]:
        assert re.fullmatch(EXACT_TAG, image)


def test_every_service_limits_its_log_and_has_time_to_stop(services):
    for name, service in services.items():
        assert service["stop_grace_period"], name
        assert service["logging"]["options"]["max-size"], name
