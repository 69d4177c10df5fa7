import numpy as np
import pytest
import torch

import codes_core
from codes_core.data import DEMO_PATH
from codes_core.data.dataset import Thinning
from codes_core.data.hdf5 import read_dataset
from codes_core.evaluation.errors import error_metrics
from codes_core.model_file import model_bytes
from codes_core.training.fit import fit
from codes_core.training.problem import Problem
from codes_core.training.trainer import Trainer
from tests.support import datasets

pytestmark = pytest.mark.slow

SMALL = {"hidden_width": 24, "hidden_layers": 1, "stages": 2, "batch_size": 128}


@pytest.fixture(scope="module")
def chemistry(tmp_path_factory):
    path = datasets.write(tmp_path_factory.mktemp("data") / "data.h5", datasets.hydrogen())
    return Problem(read_dataset(path))


@pytest.fixture(
    scope="module", params=[1, pytest.param(3, marks=pytest.mark.slow)], ids=["one", "ensemble"]
)
def model(request, chemistry, tmp_path_factory):
    trained = fit(chemistry, chemistry.new_model("relaxation", SMALL, 0, request.param), epochs=25)
    path = tmp_path_factory.mktemp("model") / "model"
    path.write_bytes(model_bytes(trained))
    return codes_core.load(path)


@pytest.fixture
def states(chemistry):
    return chemistry.dataset.validation.states[:, 0].astype(float)


def drift(model, before, after):
    counts = np.array(list(model.transforms.invariants.values()))
    return np.max(abs((after - before) @ counts.T) / (after @ abs(counts).T + 1e-300))


def test_it_is_the_identity_at_zero_and_smooth_near_it(model, states):
    states[0, 4] = 0
    dts = np.where(np.arange(len(states)) % 2, 1.0, 0.0)
    assert (model.predict(states, dts)[::2] == states[::2]).all()
    small, smaller = (model.predict(states[1:], dt) - states[1:] for dt in (1e-6, 1e-8))
    assert abs(small).max() > 0
    np.testing.assert_allclose(small, 100 * smaller, rtol=0.02, atol=1e-10)


def test_many_small_steps_conserve_and_end_near_the_truth(model, chemistry, states):
    after = states
    for _ in range(500):
        after = model.predict(after, model.max_dt / 500)
    assert drift(model, states, after) < 1e-6 / 200  # the promise for 100,000 steps, pro rata
    truth = chemistry.dataset.validation.states[:, -1]
    assert abs(np.log10(after / truth)).mean() < 0.1 * abs(np.log10(states / truth)).mean()


def test_any_state_gives_a_positive_finite_and_conserving_one(model):
    rng = np.random.default_rng(0)
    wild = 10 ** rng.uniform(-60, 30, (500, 6))
    after = model.predict(wild, 10 ** rng.uniform(-12, 0.9, 500))
    assert (np.isfinite(after) & (after > 0)).all()
    counts = np.array(list(model.transforms.invariants.values()))
    size = np.maximum(after, wild) @ abs(counts).T
    assert (abs((after - wild) @ counts.T) < 1e-11 * size).all()


def test_zero_densities_grow_but_an_absent_element_stays_absent(model):
    neutral, empty = model.predict([[500, 0, 1, 0, 0, 0.1], [500, 0, 0, 0, 0, 0.1]], 1.0)
    assert (neutral > 0).all()
    assert neutral[1] == pytest.approx(neutral[3])
    assert empty[1:] == pytest.approx([0, 0, 0, 0, 0.1], abs=1e-200)


def test_what_is_trained_is_what_is_called(chemistry, states):
    model = chemistry.new_model("relaxation", SMALL | {"conserve": False}, 0)
    arguments = [model.tensor(a) for a in (states, np.full(16, 2.0), np.zeros((16, 0)))]
    with torch.no_grad():
        through_forward = model.network._in_physical_units(model.network, *arguments)
    np.testing.assert_allclose(model.predict(states, 2.0), through_forward, rtol=1e-4)


def test_it_does_not_settle_on_copying_where_little_changes():
    problem = Problem(read_dataset(DEMO_PATH)).thinned(Thinning(first_times=50))
    model = problem.new_model("relaxation", {"batch_size": 192, "hidden_width": 66}, 3)
    Trainer(problem, model, 300).run_steps(300)
    metrics = error_metrics(model, problem.dataset.validation, problem.dataset.times)
    assert metrics["mlae"] < metrics["mlae_copy"] / 3


@pytest.mark.parametrize("content", [datasets.oscillator, datasets.lotka_volterra])
def test_it_works_on_data_that_is_not_chemistry(problem_of, content):
    problem = problem_of(content())
    model = fit(problem, problem.new_model("relaxation", SMALL, 0), epochs=60)
    validation = problem.dataset.validation
    metrics = error_metrics(model, validation, problem.dataset.times)
    assert max(metrics["mlae"], metrics["mlae_iterative"]) < 0.1 * metrics["mlae_copy"]
    assert (model.predict(validation.states[:, 0], 0) == validation.states[:, 0]).all()
