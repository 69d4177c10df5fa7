"""The compose file and the Dockerfile's images, on a container engine."""

import json
import re
import zipfile
from contextlib import closing, suppress

import httpx
import pytest

from codes_services.client import Client
from codes_services.errors import ServiceError
from tests.deploy.harness.compose import Project
from tests.deploy.harness.tools import ROOT, output
from tests.support import datasets
from tests.support.processes import wait_for

pytestmark = pytest.mark.timeout(900, func_only=True)  # on Docker, the set-up builds the images

SERVICES = ("postgres", "head", "controller", "dashboard", "worker")
ENDLESS = {"architectures": ["fully_connected"], "epochs": 100_000, "pruning": False}
# An engine does not restart a container that it was told to kill, so the kill comes from inside.
KILL_MAIN_PROCESS = ("python", "-c", "import psutil; psutil.Process(1).children()[0].kill()")


@pytest.fixture(scope="module")
def project(engine):
    project = Project(CODES_SEGMENT_TIME="2s")
    # Podman reaches no package index here, and takes the layers that build.sh left in its cache.
    project.compose("build")
    project.compose("down", "--volumes")
    try:
        project.compose("up", "--detach", "--wait")
        yield project
    finally:
        print(project.compose("logs", "--tail=50"))
        project.compose("down", "--volumes", "--timeout=0")


@pytest.fixture(scope="module")
def token(project):
    return project.execute("controller", "cat", "/secrets/token/value")


@pytest.fixture(scope="module")
def client(project, token):
    with closing(Client(project.url, token)) as client:
        yield client


@pytest.fixture(scope="module")
def dataset(client, tmp_path_factory):
    return client.upload(datasets.write(tmp_path_factory.mktemp("data") / "d.h5", datasets.decay()))


@pytest.fixture(scope="module")
def tuning(project, client, dataset):
    wait_for_workers(client, 2)
    command = ["codes", "tune", dataset, "--arch=fully_connected", "--trials=4", "--epochs=5"]
    return json.loads(project.execute("controller", *command, "--server=127.0.0.1:8000", "--json"))


@pytest.fixture
def endless_study(client, dataset):
    """Yield the id of a study whose two trials have checkpoints and are far from their ends."""
    run = client.tune(dataset, trials=2, **ENDLESS)
    study = wait_for(lambda: client.run(run)["studies"], "the study")[0]["id"]
    wait_for(lambda: len(client.trials(study)) == 2 and all(steps(client, study)), "checkpoints")
    yield study
    client.control(run, "cancel")


def steps(client, study):
    trials = client.trials(study)
    assert {trial["state"] for trial in trials} == {"running"}
    return [trial["step"] for trial in trials]


def wait_for_workers(client, count):
    def is_ready():
        with suppress(ServiceError):
            return client.request("GET", "/readyz")["workers"] == count

    wait_for(is_ready, f"{count} workers")


def test_a_tuning_completes_and_its_model_exports(client, tuning, tmp_path):
    assert tuning["state"] == "completed"
    assert len(client.trials(tuning["studies"][0]["id"])) == 4
    client.download(f"/v1/tunings/{tuning['id']}/export?to=c", tmp_path / "export.zip")
    assert any(name.endswith(".c") for name in zipfile.ZipFile(tmp_path / "export.zip").namelist())


def test_the_dashboard_shows_it_to_those_with_the_token(project, token, tuning):
    url = f"{project.dashboard_url}/api/studies"
    assert httpx.get(url).status_code == 401
    assert httpx.get(f"{project.url}/v1/tunings").status_code == 401
    shown = httpx.get(url, headers={"Authorization": f"Bearer {token}"}).json()["study_summaries"]
    assert tuning["studies"][0]["name"] in [study["study_name"] for study in shown]


def test_only_its_clients_reach_the_database_or_its_password(project):
    address = f"{project.execute('postgres', 'hostname', '-i').split()[0]}:5432"
    for name, allowed in (("controller", True), ("head", False), ("worker", False)):
        assert project.succeeds(name, "test", "-r", "/secrets/database/value") == allowed
        assert project.succeeds(name, "codes", "probe", address) == allowed


def test_secrets_are_random_and_in_no_log(project, token, tuning):
    password = project.execute("postgres", "cat", "/secrets/database/value")
    logs = project.compose("logs")
    assert token != password
    assert len(token) == len(password) == 64
    assert tuning["id"] in logs
    assert token not in logs
    assert password not in logs


def test_logs_are_bounded(engine, project):
    flood = "for line in range(50_000): print(f'{line:999}')"
    name = project.compose("run", "--detach", "secrets", "python", "-c", flood).strip()
    output(engine, "wait", name)
    kept = output(engine, "logs", name)
    output(engine, "rm", name)
    assert kept.endswith("49999\n")
    assert len(kept) < 35e6


def test_no_service_runs_as_root(project):
    for name in SERVICES:
        assert project.execute(name, "id", "-u") != "0\n", name


def test_a_worker_has_a_compiler_and_cannot_change_the_project(project):
    assert project.succeeds("worker", "gcc", "--version")
    path = project.execute("worker", "python", "-c", "import codes_core as c; print(c.__file__)")
    assert path.startswith("/opt/codes/")
    assert not project.succeeds("worker", "test", "-w", path.strip())


def test_every_package_is_pinned(project):
    def key(name):
        return re.sub(r"[-_.]+", "-", name).lower()

    packages = json.loads(project.execute("worker", "pip", "list", "--format=json"))
    lines = (ROOT / "docker/constraints.txt").read_text().splitlines()[1:]
    pinned = {key(re.fullmatch(r"([\w.-]+)==[\w.]+", line)[1]) for line in lines}
    unpinned = {key(package["name"]) for package in packages} - pinned
    left = {name for name in unpinned if not re.match("nvidia|cuda|triton", name)}
    assert left == {"codes-hpo", "pip"}, "run `make constraints`"


@pytest.mark.parametrize("service", ["worker", "controller"])
def test_a_killed_service_restarts_and_trials_go_on(
    engine, project, client, endless_study, service
):
    def start_times():
        return output(
            engine, "inspect", "--format={{.State.StartedAt}}", *project.containers(service)
        )

    before, started = steps(client, endless_study), start_times()
    project.succeeds(service, *KILL_MAIN_PROCESS)  # the container's end may kill this command too
    wait_for(lambda: start_times() != started, "the restart")
    wait_for_workers(client, 2)
    resumed = steps(client, endless_study)

    def have_advanced():
        now = steps(client, endless_study)
        assert all(step >= old for step, old in zip(now, before, strict=True))
        return all(step > old for step, old in zip(now, resumed, strict=True))

    wait_for(have_advanced, "both trials to advance")


def test_scaling_adds_a_worker_that_gets_trials_and_removes_it(project, client, dataset):
    def has_slot(index):
        commands = "cat /proc/[0-9]*/cmdline || true"
        return "ray::Slot" in project.execute("worker", "sh", "-c", commands, index=index)

    def identifiers():
        return {container["ID"] for container in project.containers().values()}

    before = identifiers()
    run = client.tune(dataset, trials=3, **ENDLESS)
    project.compose("up", "--detach", "--no-recreate", "--scale", "worker=3")
    wait_for_workers(client, 3)
    wait_for(lambda: all(map(has_slot, (1, 2, 3))), "a slot on each worker")
    client.control(run, "cancel")
    project.compose("up", "--detach", "--no-recreate", "--scale", "worker=2")
    wait_for_workers(client, 2)
    assert identifiers() == before, "Scaling replaced a container."


def test_a_backup_restores_into_new_volumes(engine, project, client, tuning, tmp_path):
    """Run the commands of docs/deployment.md. Every service stops cleanly, and the token lasts."""
    section = (ROOT / "docs/deployment.md").read_text().partition("## Backup and restore")[2]
    backup, restore = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[:2]
    client.pull(tuning, tmp_path / "before")
    project.shell(backup, tmp_path)

    project.compose("stop")
    statuses = {name: container["ExitCode"] for name, container in project.containers().items()}
    assert set(statuses.values()) == {0}, statuses
    project.compose("down")
    output(engine, "volume", "rm", f"{project.name}_database", f"{project.name}_artifacts")

    project.shell(restore, tmp_path)
    assert client.run(tuning)["chosen"] == tuning["chosen"]
    client.pull(tuning, tmp_path / "after")
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()
