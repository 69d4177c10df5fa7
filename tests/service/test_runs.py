"""The coordinator's decisions, on a real database with made-up results."""

import math

import optuna
import pytest

from codes_core.search.spec import TuningSpec
from codes_core.training.segment import Outcome, Probe
from codes_services.controller import present
from codes_services.coordinator.jobs import Lost, Resources
from codes_services.coordinator.search import Search
from codes_services.coordinator.tuning_run import TuningRun
from codes_services.store.datasets import find_dataset
from codes_services.store.trials import page_of_trials
from codes_services.store.tunings import create_tuning, find_tuning
from tests.support.simulated import outcome, queue

CLUSTER = Resources(((4, 0),))


def launch(db, **fields):
    return reload(db, queue(db, **fields))


def reload(db, tuning_id):
    run = TuningRun(db, find_tuning(db, tuning_id))
    run.tick(CLUSTER, lambda gpus: None)
    return run


def drive(run, workers=1, result=outcome):
    """Keep `workers` jobs out, and let the one that was sent first end first."""
    jobs = []
    while not run.ended:
        while len(jobs) < workers and (job := run.next_job()):
            jobs.append(job)
        if jobs:
            job = jobs.pop(0)
            answer = result(job.task)
            run.row.elapsed += getattr(answer, "seconds", 0) / (len(jobs) + 1)
            job.on_result(answer, 0.0)
        run.progress()
    return present.tuning(run.db, find_tuning(run.db, run.row.id))


def trials(db, study):
    return page_of_trials(db, study.id)


@pytest.mark.parametrize("workers", [1, 3, 50])
def test_the_trial_count_is_exact(db, workers):
    tuning = drive(launch(db, trials=7, epochs=1), workers)
    assert [t.number for t in trials(db, tuning.studies[0])] == list(range(7))


def test_offspring_are_bred_from_earlier_trials_under_default_settings(db):
    tuning = drive(launch(db, budget="1m"), workers=4)
    study = tuning.studies[0]
    drawn = [trial.params for trial in trials(db, study)]
    # A random draw of a real number never repeats, so an equal one was inherited.
    real = ("learning_rate", "weight_decay", "smooth_l1_beta")
    bred = [
        any(child[name] == earlier[name] for earlier in drawn[:n] for name in real)
        for n, child in enumerate(drawn)
    ]
    assert not any(bred[: study.plan["population"]])
    assert sum(bred) > 0.6 * len(drawn)
    assert len({tuple(sorted(params.items())) for params in drawn}) == len(drawn)
    off = [abs(math.log(params["learning_rate"] / 0.01)) for params in drawn]
    assert sum(off[-10:]) < sum(off[:10])


def test_a_free_worker_breeds_while_earlier_trials_still_run(db):
    run = launch(db, trials=20, epochs=1, population=3)
    jobs = [run.next_job() for _ in range(6)]
    for job in jobs[3:]:
        job.on_result(outcome(job.task), 0.0)
    parents = {job.task.config["learning_rate"] for job in jobs[3:]}
    children = [run.next_job().task.config["learning_rate"] for _ in range(8)]
    assert sum(rate in parents for rate in children) >= 4


def test_the_budget_covers_the_search_and_the_longer_training(db):
    tuning = drive(launch(db, budget="100s", architectures="fcnn,mon"), workers=4)
    assert 90 < tuning.elapsed < 110  # on the made-up clock
    assert tuning.chosen.model.total_steps > 3 * tuning.chosen.total_steps
    assert tuning.chosen.model.config == tuning.chosen.config
    assert tuning.studies[0].seconds == pytest.approx(tuning.studies[1].seconds, rel=0.2)


def test_a_model_that_cannot_be_iterated_is_not_chosen(db):
    spaces = {"fcnn": {"hidden_width": [40, 80, 900]}}

    def only_the_narrowest_is_stable(task):
        return outcome(task, rollout={40: 0.5, 80: 3.0, 900: None}[task.config["hidden_width"]])

    run = launch(db, trials=12, epochs=1, population=12, spaces=spaces)
    chosen = drive(run, result=only_the_narrowest_is_stable).chosen
    assert (chosen.config["hidden_width"], chosen.stable, chosen.note) == (40, True, None)
    chosen = drive(launch(db, trials=2, epochs=1), result=lambda task: outcome(task, 2.0)).chosen
    assert not chosen.stable
    assert "No model's validation rollout" in chosen.note


def test_a_lost_worker_costs_no_trial_until_it_happens_three_times(db):
    answers = iter([Lost("gone")] * 5)
    run = launch(db, trials=2, epochs=1)
    tuning = drive(
        run,
        result=lambda task: (
            outcome(task) if isinstance(task, Probe) else next(answers, None) or outcome(task)
        ),
    )
    first, second = trials(db, tuning.studies[0])
    assert (first.state, first.reason, second.state) == (
        "failed",
        "gone, in one try after another",
        "complete",
    )


def test_the_papers_runtime_limit_prunes_slow_trials(db):
    def slow_once_there_is_a_limit(task):
        if task.runtime_limit is None:
            return outcome(task)
        point = {"step": task.total_steps // 2, "epoch": 1000, "seconds": 99.0, "mlae": 1.0}
        return Outcome(step=point["step"], curve=[point], checkpoint=b"checkpoint")

    tuning = drive(launch(db, protocol="paper", trials=12), result=slow_once_there_is_a_limit)
    ended = trials(db, tuning.studies[0])
    assert [trial.state for trial in ended] == ["complete"] * 10 + ["pruned"] * 2
    assert ended[-1].reason.startswith("too slow")


@pytest.mark.parametrize("crash_in", ["draw", "tell"])
def test_a_crash_between_our_table_and_optunas_is_reconciled(any_db, monkeypatch, crash_in):
    def params(tuning):
        return [trial.params for trial in trials(any_db, tuning.studies[0])]

    def crash_at_the_third(self, subject):
        if getattr(subject, "number", subject) == 2:
            raise KeyboardInterrupt
        return original(self, subject)

    original, run = getattr(Search, crash_in), launch(any_db, trials=6, epochs=1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Search, crash_in, crash_at_the_third)
        drive(run)
    tuning = drive(reload(any_db, run.row.id))
    assert params(tuning) == params(drive(launch(any_db, trials=6, epochs=1)))
    study = optuna.load_study(study_name=tuning.studies[0].name, storage=any_db.optuna_storage)
    assert [t.state.name for t in study.trials] == ["COMPLETE"] * 6
    assert [t.params for t in study.trials] == params(tuning)


def test_gpus_are_used_where_there_are_some_and_can_be_shared(db):
    cluster = Resources(((16, 2), (2, 1), (8, 0)))
    assert [cluster.slots(share) for share in (0, 1, 0.25, 0.4)] == [26, 3, 10, 6]
    spec = TuningSpec(dataset="demo").with_defaults()
    run = TuningRun(db, create_tuning(db, spec, find_dataset(db, "demo").summary))
    run.tick(cluster, lambda gpus: None)
    assert find_tuning(db, run.row.id).gpus_per_trial == 1
