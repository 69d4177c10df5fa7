"""Each metric on a case small enough to work out by hand."""

import itertools
import json
import math

import numpy as np
import pytest
import torch
from pytest import approx

from codes_core.errors import Diverged, InputError
from codes_core.evaluation import rollouts, tallies
from codes_core.evaluation.cost import measure_cost
from codes_core.evaluation.evaluate import evaluate
from codes_core.evaluation.examine import Trained, examine
from codes_core.evaluation.uncertainty import flagging
from codes_core.surrogates.base import over_times
from tests.support.datasets import decay

# log10 of two trajectories: (trajectory, quantity, time).
LOGS = np.array([[[2, 2, 3], [0, 1, 4]], [[1, 2, 3], [0, 0, 0]]])
SMALL = {"hidden_width": 8, "hidden_layers": 1}


def content(states, labels=("Tgas", "x")):
    splits = dict.fromkeys(("train", "test", "val"), states)
    return splits | {"labels": list(labels), "timesteps": np.arange(states.shape[1])}


def scripted(problem, *steps):
    """A model whose members answer `step(state, dt)`."""
    model = problem.new_model("fcnn", SMALL, 0, members=len(steps))
    for network, step in zip(model.networks(), steps, strict=True):
        network.step = rows = lambda state, dt, params, step=step: step(state, dt[:, None])
        network.unroll = lambda *inputs, rows=rows: over_times(rows, *inputs)
    return model


def rising(state, dt):
    """Its LAE is Tgas 1 2 2, x 1 1 1 on one trajectory, and Tgas 1 1 1, x 1 2 3 on the other."""
    return state * 10 ** (1 + dt)


@pytest.fixture
def case(problem_of, dataset_of):
    def make(*steps, data=None, **options):
        data = data or content(10.0 ** LOGS.transpose(0, 2, 1))
        return scripted(problem_of(data, **options), *steps), dataset_of(data)

    return make


def part(metrics, expected):
    return {key: metrics[key] for key in expected}


def test_log_errors_and_the_copy_baseline(case):
    metrics = evaluate(*case(rising))
    expected = {
        "mlae": 17 / 12,
        "lae99": 2.89,
        "lae100": 3,
        "median_lae": 1,
        "rms_lae": math.sqrt(29 / 12),
        "temperature_lae": 8 / 6,
        # Copying is off by Tgas 0 0 1, x 0 1 4, and by Tgas 0 1 2, x 0 0 0.
        "mlae_copy": 9 / 12,
        "lae99_copy": 2 + 0.89 * 2,
        "lae100_copy": 4,
        "temperature_lae_copy": 4 / 6,
        "median_re_percent_copy": 0,
    }
    assert part(metrics, expected) == approx(expected)
    x = {"mlae": 9 / 6, "lae99": 2.95, "mlae_copy": 5 / 6}
    assert part(metrics["per_quantity"][1], x) == approx(x)
    assert metrics["mlae_ci"] == approx([8 / 6, 9 / 6])  # drawing either trajectory twice


def test_errors_in_linear_space(case):
    absolute = np.array([9, 9, 90, 90, 99, 900, 900, 999, 9000, 9000, 9900, 99000])
    expected = {
        "median_re_percent": 900,
        "mean_re_percent": 100 * (0.9 + 7 * 9 + 3 * 99 + 999) / 12,
        "re99_percent": 100 * (99 + 0.89 * 900),
        "mae": absolute.sum() / 12,
        "median_ae": 900,
        "rms_ae": math.sqrt((absolute**2).sum() / 12),
        "ae99": 9900 + 0.89 * 89100,
    }
    assert part(evaluate(*case(rising)), expected) == approx(expected)
    # No true value is above the threshold, so it is every error's divisor.
    assert evaluate(*case(rising), relative_threshold=1e4)["median_re_percent"] == approx(9)


def test_weights_count_in_means_and_percentiles(case):
    metrics = evaluate(*case(rising, weights={"Tgas": 3}))
    assert (metrics["mlae"], metrics["lae99"]) == approx(((3 * 8 + 9) / 24, 3))
    metrics = evaluate(*case(rising, weights={"x": 0}))
    assert (metrics["mlae"], metrics["lae99"], metrics["lae100"]) == approx((8 / 6, 2, 2))


def test_rollouts(case):
    metrics = evaluate(*case(rising), interval=1)
    # The restart adds a dex, so the last errors are 3 0 2 4 in place of 2 1 1 3.
    assert metrics["mlae_iterative"] == approx(19 / 12)
    assert metrics["iterative"][0]["rms_lae"] == approx(math.sqrt(43 / 12))
    # n steps rise by n + 2, where the truth rises by 1, 4, 2 and 0.
    stepped = [(s["steps"], s["mlae"], s["mlae_copy"]) for s in metrics["equal_steps"]]
    np.testing.assert_allclose(stepped, [(1, 1.75, 1.75), (10, 10.25, 1.75), (100, 100.25, 1.75)])


def test_gradient_correlation(case):
    metrics = evaluate(*case(rising))
    gradients = np.array([[0, 0.5, 1, 1, 1, 1], [1, 2, 3, 0, 0, 0]])
    errors = np.array([[1, 2, 2, 1, 1, 1], [1, 1, 1, 1, 2, 3]])
    pairs = [*zip(gradients, errors, strict=True), (gradients.mean(axis=0), errors.mean(axis=0))]
    found = [row["gradient_pcc"] for row in (*metrics["per_quantity"], metrics)]
    assert found == approx([np.corrcoef(*pair)[0, 1] for pair in pairs], abs=1e-12)


def test_ensemble_spread(case):
    members = [lambda state, dt, k=k: state * 10 ** (1 + k * dt) for k in (1, -1, 0)]
    metrics = evaluate(*case(*members))
    errors = [1, 1, 0, 1, 0, 3, 1, 0, 1, 1, 1, 1]  # of the mean, which is 10 times the state
    expected = {
        "mlu": 1,  # the sample deviation of dt, -dt and 0 is dt
        "mlae_ensemble": 11 / 12,
        "uq_pcc": np.corrcoef([0, 1, 2] * 4, errors)[0, 1],
    }
    assert part(metrics, expected) == approx(expected)
    assert "mlu" not in evaluate(*case(rising))


def test_recall_and_fallback(case):
    errors = np.arange(1.0, 201).reshape(10, 10, 2)
    spreads = errors.copy()
    spreads[-1, -1, -1] = 0  # the ensemble is sure of its worst error
    found = flagging(case(rising)[0], errors, spreads)
    assert (found["threshold99"], found["threshold90"]) == approx((198.01, 180.1))
    assert found["recall99"] == [0] + [0.5] * 7
    assert found["recall90"] == approx([0, 5 / 20, 10 / 20] + [19 / 20] * 5)
    assert found["mlae_fallback"][:2] == approx([100.5, 100.5 - sum(range(195, 200)) / 200])


def test_uncertainty_outside_the_trained_range(case):
    states = 10.0 ** np.array([[[0], [2]], [[1], [2]]])
    # The members differ by log10 of the state, whose trained range is 0 to 2.
    members = (lambda state, dt: state, lambda state, dt: state**2)
    found = evaluate(*case(*members, data=content(states, ["x"])))["out_of_range"]
    assert [row["mlu"] * math.sqrt(2) for row in found] == approx([0.5, 2.1, 2.2, 2.5, 3])
    assert [row["flagged"] for row in found[1:]] == [1] * 4


def test_conservation_drift(case):
    states = np.array([[[1.0, 1, 4], [2, 2, 3]]])
    data = content(states, ["e-", "H+", "H"])
    metrics = evaluate(*case(lambda x, dt: x + dt * x.new_tensor([0, 1, 1]), data=data))
    # After a step there are 2 H too many among 5, and 1 charge among 4.
    assert metrics["conservation"] == {
        "H": approx({"mean": 0.2, "median": 0.2, "max": 0.4}),
        "charge": approx({"mean": 0.125, "median": 0.125, "max": 0.25}),
    }


@pytest.mark.parametrize("members", [1, 2])
def test_times_past_the_trained_range_are_scored_as_predict_covers_them(case, dataset_of, members):
    """Each call is ten times too high, so the error counts the sub-steps."""
    steady = content(np.ones((2, 3, 2)))
    model, _ = case(*[lambda state, dt: 10 * state] * members, data=steady)
    metrics = evaluate(model, dataset_of(steady | {"timesteps": [0, 3, 6]}))
    assert metrics["mlae"] == approx((1 + 2 + 3) / 3)
    assert metrics["equal_steps"][0]["mlae"] == approx(3)


def test_parameters_and_units_are_matched_by_their_meaning(problem_of, dataset_of):
    data = decay(parametric=True)
    model = problem_of(data).new_model("fcnn", SMALL, 0)
    alike = data | {"time_unit": "years", "parameter_names": ["p0", "p1"]}
    assert evaluate(model, dataset_of(alike))["mlae"] == evaluate(model, dataset_of(data))["mlae"]
    for change in ({"time_unit": "Myr"}, {"parameter_names": ["cooling", "Av"]}):
        with pytest.raises(InputError, match="the dataset's"):
            evaluate(model, dataset_of(data | change))


def test_what_is_undefined_is_missing(case):
    states = np.array([[[0.0, 5], [-1, 5]]])
    members = [lambda state, dt: state + 1] * 2
    metrics = evaluate(*case(*members, data=content(states, ["x", "constant"])))
    json.dumps(metrics, allow_nan=False)
    undefined = ("temperature_lae", "mean_re_percent", "gradient_pcc", "uq_pcc", "mlae_ci")
    assert part(metrics, undefined) == dict.fromkeys(undefined)
    assert (metrics["mlu"], metrics["conservation"]) == (0, {})


def test_examine_joins_the_members_and_survives_those_that_diverge(case):
    def unsolvable(state, dt):
        raise Diverged("on purpose")

    steps = (rising, lambda x, dt: x * 10 ** (1 - dt), lambda x, dt: x * torch.nan, unsolvable)
    (main, dataset), *others = (case(step) for step in steps)
    second, nan, raising = (model for model, _ in others)
    models = [("main", 0, main), ("ensemble", 1, nan), ("ensemble", 2, second)]
    models += [("sparsity", 4, raising), ("sparsity", 2, main)]
    found = examine([Trained(*model) for model in models], dataset)
    assert (found["mlae"], found["mlae_ensemble"]) == approx((17 / 12, 11 / 12))
    assert (found["ensemble_size"], found["mlu"]) == approx((2, math.sqrt(2)))
    assert [row["mlae"] for row in found["modalities"]["sparsity"]] == [approx(17 / 12), None]
    assert found["plots"]["mlae_over_time"] == [1, 1.5, 1.75]
    assert found["equal_steps"][-1]["mlae"] is None  # 10^1002
    for broken in (nan, raising):
        failed = examine([Trained("main", 0, broken), Trained("ensemble", 1, main)], dataset)
        json.dumps([found, failed], allow_nan=False)
        assert failed["diverged"]
        assert failed.keys() == found.keys()
        assert {failed[key] for key in ("mlae", "lae99", "mlae_iterative", "mlu")} == {None}


def test_cost(problem, dataset_of, monkeypatch):
    dataset = dataset_of(decay(parametric=True))
    model = problem.new_model("fcnn", {"hidden_width": 64, "hidden_layers": 2, "batch_size": 32}, 0)
    # A clock on which the five repeats take 1, 2, 3, 4 and 5 seconds.
    ticks = itertools.accumulate(itertools.cycle([0, 1, 0, 2, 0, 3, 0, 4, 0, 5]))
    monkeypatch.setattr("codes_core.evaluation.stopwatch.time.perf_counter", lambda: next(ticks))
    cost = measure_cost(model, dataset.test, dataset.times)
    expected = {
        "inference_time_us_mean": 3e6,
        "inference_time_us_std": math.sqrt(2) * 1e6,
        "inference_time_us_per_prediction": 3e6 / (16 * 21),
        "parameter_count": 7 * 64 + 65 * 64 + 65 * 3,
    }
    assert part(cost, expected) == approx(expected)
    size = {name: mib * 2**20 for name, mib in cost["memory_mib"].items()}
    layer, weights = 32 * 64 * 4, 4 * expected["parameter_count"]
    assert size["weights"] == approx(weights, rel=0.02)
    assert size["forward"] == approx(4 * layer, rel=0.05)  # each layer, before and after its SiLU
    assert size["forward_no_grad"] == approx(2 * layer, rel=0.05)
    assert size["backward"] >= 64 * 64 * 4
    assert all(weights.grad is None for weights in model.parameters())


@pytest.mark.slow
@pytest.mark.parametrize("weights", [{}, {"A": 3}])
def test_a_large_split_gives_what_the_exact_method_would(
    problem_of, dataset_of, monkeypatch, weights
):
    data = decay(sizes=(16, 4, 3000))
    model, dataset = (
        problem_of(data, weights=weights).new_model("fcnn", SMALL, 0, 2),
        dataset_of(data),
    )
    exact = evaluate(model, dataset)
    monkeypatch.setattr(tallies, "EXACT_VALUES", 40_000)
    monkeypatch.setattr(rollouts, "ITERATED_ROWS", 21_000)
    monkeypatch.setattr("codes_core.evaluation.cost.TIMED_ROWS", 1000)
    monkeypatch.setattr("codes_core.evaluation.predictions.ROWS_PER_CALL", 999)
    streamed = evaluate(model, dataset)
    moments = part(exact, ("mlae", "rms_lae", "lae100", "mae", "mlu", "uq_pcc", "gradient_pcc"))
    assert part(streamed, moments) == approx(moments, rel=1e-6)
    binned = part(exact, ("lae99", "median_lae", "median_re_percent", "ae99", "lae99_copy"))
    assert part(streamed, binned) == approx(binned, rel=3e-4)
    assert streamed["flagging"]["recall90"] == approx(exact["flagging"]["recall90"], abs=0.03)
    assert streamed["iterative"][0]["trajectories"] == 1000
    assert streamed["mlae_iterative"] == approx(exact["mlae_iterative"], rel=0.03)
    assert exact["lae99_ci"][0] < exact["lae99"] < exact["lae99_ci"][1]


def test_the_bootstrap_interval_has_the_width_of_the_standard_error():
    for n in (400, 40_000):
        low, high = tallies.bootstrap(np.random.default_rng(1).normal(size=n), seed=0)
        assert high - low == approx(2 * 1.96 / math.sqrt(n), rel=0.15)
