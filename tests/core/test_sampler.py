"""Our search in a user's own Optuna study."""

import math
import pickle
from collections import Counter

import optuna
import pytest

from codes_core.search.hypervolume import area
from codes_core.search.sampler import ScreenedNSGAIISampler

optuna.logging.set_verbosity(optuna.logging.WARNING)


def objective(trial):
    width = trial.suggest_int("width", 8, 512, log=True)
    rate = trial.suggest_float("rate", 1e-5, 1, log=True)
    trial.suggest_int("fixed", 3, 3)
    off = 1 + math.log10(rate / 0.01) ** 2
    if trial.suggest_categorical("optimizer", ["sgd", "adam"]) == "sgd":
        off *= 3 - 2 * trial.suggest_float("momentum", 0, 0.9, step=0.1)
    return off / width, width**2


def search(sampler, function=objective, trials=40, **options):
    study = optuna.create_study(directions=["minimize"] * 2, sampler=sampler)
    study.optimize(function, trials, **options)
    return study


def volume(study):
    return area([tuple(map(math.log10, trial.values)) for trial in study.best_trials], (0, 5.5))


@pytest.mark.parametrize("seed", [0, 1])
def test_it_finds_a_better_front_than_random_draws(seed):
    ours = search(ScreenedNSGAIISampler(seed=seed))
    assert volume(ours) > volume(search(optuna.samplers.RandomSampler(seed), trials=80))
    assert all(("momentum" in t.params) == (t.params["optimizer"] == "sgd") for t in ours.trials)
    assert len({tuple(trial.params.values()) for trial in ours.trials}) == 40


def test_a_seed_repeats_a_search_and_a_pickled_study_goes_on():
    first, second = (search(ScreenedNSGAIISampler(seed=3), trials=12) for _ in range(2))
    second = pickle.loads(pickle.dumps(second))
    for study in first, second:
        study.optimize(objective, 5)
    assert [trial.params for trial in first.trials] == [trial.params for trial in second.trials]


def test_threads_and_trials_that_fail_or_are_pruned_do_no_harm():
    def unreliable(trial):
        values = objective(trial)
        if trial.number % 5 == 0:
            raise optuna.TrialPruned
        return {1: (math.nan, 1), 2: (math.inf, 1)}.get(trial.number % 5, values)

    study = search(ScreenedNSGAIISampler(seed=0), unreliable, n_jobs=4)
    states = Counter(trial.state.name for trial in study.trials)
    assert states == {"COMPLETE": 24, "FAIL": 8, "PRUNED": 8}


def test_objectives_that_it_cannot_serve_are_refused():
    with pytest.raises(ValueError, match="two objectives"):
        optuna.create_study(sampler=ScreenedNSGAIISampler()).optimize(objective, 1)
    with pytest.raises(ValueError, match="negative objective"):
        search(ScreenedNSGAIISampler(), lambda trial: (-1, objective(trial)[1]), 2)
