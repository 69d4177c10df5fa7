"""Stores that the released code wrote open whole and go on, as seen through public interfaces."""

import json
from contextlib import closing

import optuna
import pytest

from codes_core import load
from tests.support.processes import Service
from tests.support.stores import RELEASED, describe, restore

pytestmark = pytest.mark.slow

OPTUNA_STATES = {"COMPLETE": "complete", "PRUNED": "pruned", "FAIL": "failed", "RUNNING": "running"}


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def service(kind, request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(kind)
    postgres = request.getfixturevalue("postgres") if kind == "postgresql" else None
    url = restore(kind, folder / "home", postgres)
    with closing(Service(folder, workers=1, database_url=url)) as service:
        yield service


@pytest.fixture
def recorded(kind):
    return json.loads((RELEASED / kind / "answers.json").read_text())


def without_new_fields(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_new_fields(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_fields, now, then))
    return now


def check_models_and_optuna(service, found):
    """Check that each complete trial has its model, and that Optuna has the same trials."""
    url = service.env.get("CODES_DATABASE_URL", f"sqlite:///{service.folder}/home/codes.db")
    storage = optuna.storages.RDBStorage(url.replace("postgresql:", "postgresql+psycopg2:"))
    for name, trials in found["trials"].items():
        in_optuna = optuna.load_study(study_name=name, storage=storage).trials
        for ours, theirs in zip(trials, in_optuna, strict=True):
            assert (ours["state"], ours["params"]) == (
                OPTUNA_STATES[theirs.state.name],
                theirs.params,
            )
            if ours["state"] == "complete":
                assert theirs.values[0] == ours["lae99"]
                path = f"/v1/studies/{ours['study_id']}/trials/{ours['number']}/model"
                service.client.download(path, service.folder / "model")
                assert load(service.folder / "model").history["steps"] == ours["total_steps"]
    storage.engine.dispose()


def check_whole(service, name, then):
    found = describe(service.client, name)
    assert without_new_fields(found, then) == then
    check_models_and_optuna(service, found)
    dataset = service.folder / "dataset.h5"
    service.client.download(f"/v1/datasets/{found['tuning']['dataset']}/file", dataset)
    assert dataset.read_bytes() == (RELEASED / "dataset_1.h5").read_bytes()


def check_gone_on(service, name, then, n_trials):
    """Check that the tuning ends with its earlier trials. Another CPU may time them anew."""
    tuning = service.finish(then["tuning"])
    assert tuning["state"] == "completed", tuning["reason"]
    for study in tuning["studies"]:
        counts = study["trials"]
        assert counts["complete"] + counts["pruned"] == sum(counts.values()) == n_trials
    found = describe(service.client, name)
    for study in then["tuning"]["studies"]:
        trials = found["trials"][study["name"]]
        assert len({str(trial["params"]) for trial in trials}) == n_trials
        for before, after in zip(then["trials"][study["name"]], trials, strict=False):
            kept = ["config"] if before["state"] == "running" else ["config", "state", "lae99"]
            assert [after[key] for key in kept] == [before[key] for key in kept]
            # A curve holds the seconds of training, so a trial that began anew has another.
            assert after["curve"][: len(before["curve"])] == before["curve"]
    check_models_and_optuna(service, found)
    assert service.client.model(name).architecture == tuning["chosen"]["architecture"]


def test_a_finished_tuning_opens_whole_and_can_be_extended(service, recorded):
    then = recorded["finished"]
    check_whole(service, "finished", then)
    chosen = then["tuning"]["chosen"]["model"]
    assert service.client.model("finished").history["steps"] == chosen["total_steps"]
    service.client.extend("finished", {"trials": 1})
    check_gone_on(service, "finished", then, n_trials=3)


def test_a_paused_tuning_opens_whole_and_goes_on_from_its_checkpoint(service, recorded):
    then = recorded["paused"]
    (trials,) = then["trials"].values()
    assert {trial["state"] for trial in trials} == {"complete", "pruned", "running"}
    assert trials[-1]["curve"]
    check_whole(service, "paused", then)
    service.client.control("paused", "resume")
    check_gone_on(service, "paused", then, n_trials=9)
