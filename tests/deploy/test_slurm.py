"""The batch scripts, run as Slurm would run them, against a service on loopback."""

import os
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from tests.deploy.harness.tools import ROOT, output, stage_parents, tool
from tests.support.processes import CODES, Service, alive, environment, wait_for

EXAMPLES = ROOT / "examples/slurm"
TOKEN = "a-token-for-the-tests"
# Takes the options that the script may use, and runs the command without a container.
APPTAINER = """#!/bin/bash
set -eu
[ "$1" = exec ] && shift
while [[ $1 = --* ]]; do
  case $1 in
    --no-home) shift ;;
    --bind) [ -e "${2%%:*}" ]; shift 2 ;;
    --env) export "$2"; shift 2 ;;
    *) exit 64 ;;
  esac
done
[ "$1" = codes.sif ]
shift
exec "$@"
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slurm")
    with closing(Service(folder, token=TOKEN, segment_time="1h")) as running:
        yield running


@pytest.fixture
def sbatch(service, tmp_path):
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    (tmp_path / "apptainer").write_text(APPTAINER)
    (tmp_path / "apptainer").chmod(0o755)
    env = environment(tmp_path / "unused") | {
        "PATH": os.pathsep.join([str(tmp_path), str(Path(CODES).parent), os.environ["PATH"]]),
        "TMPDIR": str(tmp_path),
        "SLURM_CPUS_PER_TASK": "1",
        "CUDA_VISIBLE_DEVICES": "",
    }
    jobs = []

    def submit(script, *arguments):
        command = ["bash", EXAMPLES / script, service.ray_address, "token", *arguments]
        jobs.append(subprocess.Popen(command, env=env, cwd=tmp_path))
        return jobs[-1]

    yield submit
    for job in jobs:
        job.terminate()
        job.wait(60)


def workers(service):
    return service.client.request("GET", "/readyz")["workers"]


def test_a_job_that_is_ended_hands_back_its_checkpoint(service, sbatch):
    job = sbatch("worker.sbatch")
    spec = {"dataset": "demo", "architectures": ["fully_connected"], "trials": 1, "epochs": 100000}
    tuning = service.client.launch(spec)

    def checkpoints():
        return list(service.folder.glob("home/artifacts/**/*.checkpoint"))

    def trials():
        studies = service.client.run(tuning["id"])["studies"]
        return studies and service.client.trials(studies[0]["id"])

    wait_for(trials, "a trial")
    assert workers(service) == 1
    assert not checkpoints()
    processes = [psutil.Process(job.pid), *psutil.Process(job.pid).children(recursive=True)]
    for process in processes:  # as scancel and pre-emption do
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    assert job.wait(60) == 0
    assert not alive(processes)
    wait_for(checkpoints, "the checkpoint")
    service.client.control(tuning["id"], "cancel")


def test_a_job_in_apptainer_joins_and_leaves_at_its_warning(service, sbatch):
    wait_for(lambda: workers(service) == 0, "an empty cluster")
    job = sbatch("worker-apptainer.sbatch", "codes.sif")
    wait_for(lambda: job.poll() is not None or workers(service) == 1, "the worker")
    job.terminate()  # the script alone, as --signal=B:TERM does
    assert job.wait(60) == 0
    wait_for(lambda: workers(service) == 0, "its leaving")


def test_the_apptainer_image_has_the_docker_images_base_and_files():
    recipe = (EXAMPLES / "codes.def").read_text()
    assert f"From: {stage_parents()['base']}\n" in recipe
    copied = recipe.partition("%files")[2].partition("%post")[0].split()[::2]
    rules = (ROOT / ".dockerignore").read_text().split()
    assert copied == [rule[1:] for rule in rules if rule.startswith("!")]


def test_scripts_pass_shellcheck():
    patterns = [
        "examples/slurm/*.sbatch",
        "docker/*.sh",
        "k8s/*.sh",
        "tests/deploy/**/*.sh",
        ".ci/run",
    ]
    output(tool("shellcheck"), *(path for pattern in patterns for path in ROOT.glob(pattern)))
