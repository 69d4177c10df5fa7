"""The compose file's services, each in namespaces of its own, from the Dockerfile's install."""

import json
from contextlib import closing

import httpx
import pytest

from codes_services.client import Client
from tests.deploy.harness.compose import Project
from tests.support import datasets
from tests.support.processes import wait_for

pytestmark = pytest.mark.timeout(900)  # the first test waits for the install


@pytest.fixture(scope="module")
def project(machine, images, tmp_path_factory):
    with closing(Project(machine, images, tmp_path_factory.mktemp("compose"))) as running:
        running.up()
        with machine.visited():
            yield running


@pytest.fixture(scope="module")
def token(project):
    return project["controller"].run("cat", "/secrets/token/value")


@pytest.fixture(scope="module")
def client(project, token):
    with closing(Client(project.url("controller"), token)) as client:
        yield client


@pytest.fixture(scope="module")
def tuning(project, client, tmp_path_factory):
    wait_for(lambda: client.request("GET", "/readyz")["workers"] == 2, "two workers")
    name = client.upload(datasets.write(tmp_path_factory.mktemp("data") / "d.h5", datasets.decay()))
    command = ["codes", "tune", name, "--arch=fully_connected", "--trials=6", "--epochs=20"]
    return json.loads(project["controller"].run(*command, "--server=127.0.0.1:8000", "--json"))


def test_a_tuning_completes_with_a_slot_on_each_worker(project, client, tuning):
    assert tuning["state"] == "completed"
    assert len(client.trials(tuning["studies"][0]["id"])) == 6
    look = ("sh", "-c", "cat /proc/[0-9]*/cmdline || true")
    wait_for(lambda: all("ray::Slot" in w.run(*look) for w in project.running["worker"]), "slots")


def test_the_dashboard_shows_it_to_those_with_the_token(project, token, tuning):
    url = f"{project.url('dashboard')}/api/studies"
    assert httpx.get(url).status_code == 401
    assert httpx.get(f"{project.url('controller')}/v1/tunings").status_code == 401
    shown = httpx.get(url, headers={"Authorization": f"Bearer {token}"}).json()["study_summaries"]
    assert tuning["studies"][0]["name"] in [study["study_name"] for study in shown]


def test_only_its_clients_reach_the_database_or_its_password(project):
    address = f"{project.networks['database'].addresses['postgres']}:5432"
    for name, allowed in (("controller", True), ("head", False), ("worker", False)):
        assert project[name].succeeds("test", "-r", "/secrets/database/value") == allowed
        assert project[name].succeeds("codes", "probe", address) == allowed


def test_secrets_are_random_and_in_no_log(project, token, tuning):
    password = project["postgres"].run("cat", "/secrets/database/value")
    assert token != password
    assert len(token) == len(password) == 64
    for processes in project.running.values():
        assert token not in processes[0].log.read_text()
        assert password not in processes[0].log.read_text()


def test_no_service_runs_as_root(project):
    for name, (process, *_) in project.running.items():
        assert process.run("id", "-u") != "0\n", name


def test_a_backup_restores_into_new_volumes(machine, project, client, token, tuning, tmp_path):
    """The steps of docs/deployment.md. Also, every service stops cleanly and the token lasts."""
    client.pull(tuning["id"], tmp_path / "before")
    dump = project["postgres"].run("pg_dump", "--username=codes", "codes")
    files = project["controller"].run("tar", "--create", "artifacts", text=False)
    assert set(project.down().values()) == {0}

    project.volumes |= {name: machine.new_folder() for name in ("database", "artifacts")}
    project.up("postgres")
    psql = ["psql", "--username=codes", "--set=ON_ERROR_STOP=1", "--single-transaction", "--file=-"]
    project["postgres"].run(*psql, input=dump)
    project.run("controller", "tar", "--extract", input=files, text=False)
    project.up("controller")
    with closing(Client(project.url("controller"), token)) as restored:
        assert restored.run(tuning["id"])["chosen"] == tuning["chosen"]
        restored.pull(tuning["id"], tmp_path / "after")
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()
