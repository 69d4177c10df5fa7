"""The coordinator's decisions, on a real database with made-up results."""

import math

import optuna
import pytest

from codes_core.search.front import Bounds, choose
from codes_core.search.spec import Extension, TuningSpec
from codes_core.tasks.segment import Probe
from codes_core.tasks.task import Outcome
from codes_services.controller import present
from codes_services.coordinator.choice import describe_choice
from codes_services.coordinator.jobs import Lost, Resources
from codes_services.coordinator.search import Search
from codes_services.coordinator.settle import settle
from codes_services.coordinator.tuning_run import TuningRun
from codes_services.errors import Conflict
from codes_services.store.datasets import find_dataset
from codes_services.store.runs import request
from codes_services.store.tables import TrialRow
from codes_services.store.trials import page_of_trials
from codes_services.store.tunings import create_tuning, extend_tuning, find_tuning
from tests.support.simulated import DEVICES, outcome, queue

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
        while len(jobs) < workers and (job := run.next_job(DEVICES)):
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


def test_the_default_search_learns_prunes_and_repeats_nothing(db):
    tuning = drive(launch(db, budget="2m"), workers=4)
    ended = trials(db, tuning.studies[0])
    assert len({tuple(sorted(trial.params.items())) for trial in ended}) == len(ended)
    off = [abs(math.log(trial.params["learning_rate"] / 0.01)) for trial in ended]
    assert sum(off[-10:]) < 0.6 * sum(off[:10])
    pruned = [trial for trial in ended if "of its length" in trial.reason]
    assert pruned
    assert all(t.state == "pruned" and t.lae99 is None and t.step < t.total_steps for t in pruned)
    front = present.tuning_pareto(db, find_tuning(db, tuning.id), Bounds()).front
    assert all(trial.step == trial.total_steps for trial in front)
    assert min(trial.config["hidden_width"] for trial in front) == 32


def test_tpe_is_an_option(db):
    tuning = drive(launch(db, trials=25, epochs=1, sampler="TPE", pruning=False))
    assert tuning.studies[0].trials["complete"] == 25


@pytest.mark.parametrize(
    ("bound", "width"), [({"max_latency": "0.6 µs"}, 60), ({"max_error": 0.2}, 50)]
)
def test_bounds_steer_the_search_and_the_choice(db, bound, width):
    spaces = {"fcnn": {"hidden_width": {"low": 16, "high": 512}, "learning_rate": 0.01}}
    tuning = drive(launch(db, trials=40, trial_time="10s", spaces=spaces, **bound))
    assert tuning.chosen.config["hidden_width"] == pytest.approx(width, rel=0.2)
    assert tuning.spec.bounds.allow(tuning.chosen)
    later = [trial.config["hidden_width"] for trial in trials(db, tuning.studies[0])[10:]]
    assert sum(10 / w <= 0.2 if "max_error" in bound else w <= 64 for w in later) > 20


def test_bounds_that_nothing_meets_are_named(db):
    tuning = drive(launch(db, trials=3, epochs=1, max_error=1e-9))
    assert "meets max_error" in tuning.chosen.note


def test_a_later_tuning_starts_from_the_earlier_front(db):
    first = drive(launch(db, trials=20, epochs=1))
    front = present.tuning_pareto(db, find_tuning(db, first.id), Bounds()).front
    second = drive(launch(db, trials=6, epochs=1, warm_start=True))
    started = [trial.params for trial in trials(db, second.studies[0])]
    assert started[0] == pytest.approx(front[0].params)
    assert any(params == pytest.approx(front[-1].params) for params in started)
    assert any(params["learning_rate"] == pytest.approx(6e-3) for params in started)  # the default


def test_an_architecture_that_adds_nothing_loses_its_share(db):
    def multionet_is_worse(task):
        result = outcome(task)
        if task.architecture == "multionet":
            result.metrics = {k: v * (9 if k[:2] == "la" else 1) for k, v in result.metrics.items()}
        return result

    tuning = drive(launch(db, budget="5m", architectures="fcnn,mon"), 2, multionet_is_worse)
    assert 0.1 < tuning.studies[1].seconds / tuning.studies[0].seconds < 0.3


def test_a_study_that_stalls_ends_and_says_so(db):
    tuning = drive(launch(db, trials=1000, epochs=1, stall=10))
    assert 10 < sum(tuning.studies[0].trials.values()) < 200
    assert "last 10 trials added under 1%" in tuning.studies[0].reason
    assert tuning.reason == "the hypervolume of fully_connected stalled"


def test_a_completed_tuning_is_extended(any_db):
    first = drive(launch(any_db, trials=2, epochs=1))
    extend_tuning(any_db, first.id, Extension(trials=20))
    with pytest.raises(Conflict, match="this one is queued"):
        extend_tuning(any_db, first.id, Extension(trials=20))
    second = drive(reload(any_db, first.id))
    assert sum(second.studies[0].trials.values()) == 22
    assert second.chosen.model.lae99 < first.chosen.model.lae99
    assert second.chosen.model.study_id == second.final_training.id != first.final_training.id
    extend_tuning(any_db, first.id, Extension(budget="20s"))
    third = drive(reload(any_db, first.id))
    assert 15 < third.elapsed - second.elapsed < 22
    assert sum(third.studies[0].trials.values()) > 30


def test_an_extension_keeps_an_earlier_model_that_is_better(db):
    first = drive(launch(db, trials=4, budget="10m", spaces={"fcnn": {"hidden_width": 64}}))
    extend_tuning(db, first.id, Extension(trials=20))

    def no_longer_training(task):
        return outcome(task) if task.rungs else Outcome(error="diverged")

    second = drive(reload(db, first.id), result=no_longer_training)
    assert second.studies[0].best_lae99 < first.studies[0].best_lae99
    assert second.chosen.model == first.chosen.model


def test_a_longer_training_that_is_too_slow_is_not_handed_over(db):
    def slower_when_trained_longer(task):
        result = outcome(task)
        if result.model and not task.rungs:
            result.metrics["latency"] = 1e-3
        return result

    run = launch(db, trials=4, epochs=1, max_latency="2us")
    tuning = drive(run, result=slower_when_trained_longer)
    assert tuning.final_training.trials["complete"] == 1
    assert tuning.chosen.model.latency <= 2e-6


def test_a_length_that_the_budget_cannot_hold_is_shortened(db):
    tuning = drive(launch(db, epochs=10**5, budget="20s"))
    assert tuning.chosen is not None
    assert tuning.elapsed < 22
    assert "shortened to half of the budget" in tuning.reason


def test_a_longer_training_that_was_cancelled_is_made_after_a_resume(db):
    run = launch(db, trials=2, epochs=1)
    while (job := run.next_job(DEVICES)) is None or len(run.studies) == 1:
        if job:
            job.on_result(outcome(job.task), 0.0)
        run.progress()
    request(db, run.row.id, "cancel")
    settle(db, find_tuning(db, run.row.id))
    request(db, run.row.id, "resume")
    tuning = drive(reload(db, run.row.id))
    assert tuning.chosen.model.study_id == tuning.final_training.id


def test_the_papers_sampler_draws_the_same_across_restarts(db):
    fields = {"protocol": "paper", "trials": 14, "population": 4, "epochs": 1, "pruning": False}
    run = launch(db, **fields)
    for _ in range(10):
        job = run.next_job(DEVICES)
        job.on_result(outcome(job.task), 0.0)
        run = reload(db, run.row.id)
    restarted, unbroken = (trials(db, drive(r).studies[0]) for r in (run, launch(db, **fields)))
    assert [t.params for t in restarted] == [t.params for t in unbroken]


def test_one_kind_of_device_times_every_trial(db):
    run, other = launch(db, trials=9, epochs=1, pruning=False), {"cpu": "another"}
    first = run.next_job(DEVICES)
    first.on_result(outcome(first.task), 0.0)
    while job := run.next_job(other):
        assert job.task.timing is None
        job.on_result(outcome(job.task), 0.0)
    run.tick(Resources(((4, 0),), frozenset(other.values())), lambda gpus: None)
    assert run.row.reason == "waiting for a worker with made up, which times this tuning"
    assert [t.state for t in trials(db, run.studies[0].row)] == ["complete"] + ["running"] * 4
    tuning = drive(reload(db, run.row.id))
    assert (tuning.timed_on, tuning.studies[0].trials["complete"]) == ("made up", 9)


def test_latencies_are_scaled_by_the_reference_network(db):
    slowness = iter([1.0, 1.5, 0.9, 1.0])

    def on_a_moody_core(task):
        result, factor = outcome(task), next(slowness)
        result.metrics |= {"latency": 1e-6 * factor, "reference_seconds": 1e-3 * factor}
        return result

    tuning = drive(launch(db, trials=3, epochs=1, pruning=False), result=on_a_moody_core)
    assert [trial.latency for trial in trials(db, tuning.studies[0])] == pytest.approx([1e-6] * 3)


def test_the_budget_covers_the_search_and_the_longer_training(db):
    tuning = drive(launch(db, budget="100s", architectures="fcnn,mon"), workers=4)
    assert 90 < tuning.elapsed < 110  # on the made-up clock
    assert tuning.chosen.model.total_steps > 3 * tuning.chosen.total_steps
    assert tuning.chosen.model.config == tuning.chosen.config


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

    original, run = getattr(Search, crash_in), launch(any_db, trials=6, epochs=1, pruning=False)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Search, crash_in, crash_at_the_third)
        drive(run)
    tuning = drive(reload(any_db, run.row.id))
    assert params(tuning) == params(drive(launch(any_db, trials=6, epochs=1, pruning=False)))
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


@pytest.mark.parametrize(
    ("slow", "fast", "expected", "note"),
    [
        (0.1, 0.4, "fast", "No longer training"),
        (0.1, 1.5, "slow", "The front's knee was passed over"),
        (0.1, None, "slow", "The front's knee was passed over"),
        (3.0, None, "fast", "Over 100 equal steps"),
    ],
)
def test_a_model_that_drifts_in_equal_steps_is_the_last_choice(slow, fast, expected, note):
    shared = {"mlae_iterative": 0.3, "mlae_copy": 1, "mlae_stepped_copy": 2}
    trials = {
        name: TrialRow(lae99=1, latency=latency, metrics=shared | {"mlae_stepped": stepped})
        for name, latency, stepped in (("slow", 3e-6, slow), ("fast", 1e-6, fast))
    }
    assert (chosen := choose(list(trials.values()))) is trials[expected]
    assert describe_choice(chosen, [], Bounds(), trials["fast"])["note"].startswith(note)
