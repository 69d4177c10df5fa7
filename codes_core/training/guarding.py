"""Giving a trained model its guard: fitted on the training split, calibrated on the validation."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from codes_core.errors import Diverged
from codes_core.evaluation.predictions import sample
from codes_core.model import ROWS_PER_CALL, Model
from codes_core.surrogates.batches import Resident
from codes_core.training.pairs import MixedPairs
from codes_core.training.problem import Problem
from codes_core.trust.calibration import calibrate
from codes_core.trust.guard import SAMPLES, Guard

GUARD_SHARE = 0.05  # of a training's time, roughly
_FEWEST_STEPS, _MOST_STEPS = 30, 3000
_ROWS_PER_STEP, _CALIBRATION_ROWS_PER_STEP = 40, 16
_BATCH, _RATE, _DECAY = 512, 1e-2, 0.05
# In standard deviations. The errors on training data are not those on new data, so their details
# are not worth learning.
_NOISE = 0.3
_USUAL_WEIGHTS = 20_000  # a smaller network's steps are so cheap that fewer of them count
_MOST_DOUBT = 4  # times an error that is flagged. More would draw the fit from ordinary cells
_ENCLOSED = 100_000  # trajectories
_ORDINARY = {"interior_share": 0.5, "small_step_share": 0.0, "zero_share": 0.0}
_VARIED = {"interior_share": 0.4, "small_step_share": 0.1, "zero_share": 0.03}


def add_guard(problem: Problem, model: Model, trained_steps: int) -> None:
    effort = trained_steps * min(1, model.parameter_count / _USUAL_WEIGHTS) / 8
    steps = round(min(max(effort, _FEWEST_STEPS), _MOST_STEPS))
    _, signs, errors = _observe(model, problem.resident, steps * _ROWS_PER_STEP, _VARIED)
    guard = Guard(model.transforms, signs.shape[1]).to(model.device)
    _fit(guard, signs, errors.amax(dim=1), steps)
    dataset, codec = problem.dataset, model.network.codec
    ends = sample(dataset.train, _ENCLOSED * len(dataset.times)).states[:, [0, -1]]
    guard.enclose(model.tensor(ends).flatten(0, 1).clamp_min(0))
    held_out = Resident.of(dataset.validation, dataset.times, codec)
    cells, signs, errors = _observe(model, held_out, steps * _CALIBRATION_ROWS_PER_STEP, _ORDINARY)
    state, _, params = guard.cells(cells)
    with torch.no_grad():
        scores = torch.where(guard.covers(state, params), guard([signs]), math.inf)
    means = (errors if codec.weights is None else errors * codec.weights).mean(dim=1)
    columns = (column.cpu().numpy() for column in (scores, means, errors.amax(dim=1)))
    guard.table.copy_(torch.tensor(calibrate(*columns)))
    guard.samples.copy_(cells[:SAMPLES])
    model.guard = guard.eval()


@torch.no_grad()
def _observe(
    model: Model, data: Resident, rows: int, shares: dict[str, float]
) -> tuple[Tensor, Tensor, Tensor]:
    """Random cells, the model's signs for them, and its errors."""
    codec, calls = model.network.codec, math.ceil(rows / ROWS_PER_CALL)
    size = ROWS_PER_CALL if calls > 1 else max(rows, ROWS_PER_CALL // 2)
    stream = MixedPairs(model.network, data, model.seeds[0] + 1, batch_size=size, **shares).stream(
        0
    )
    found = []
    for _, batch in zip(range(calls), stream, strict=False):
        state, params = codec.states.decode(batch.state), codec.params.decode(batch.params)
        dt = codec.clock.dt(batch.tau.double(), torch.expm1)
        after, signs = model.explain(state, dt, params)
        truth = codec.states.decode(batch.target)
        floor = codec.abundance_floor(truth)
        errors = codec.states.measure(after, floor) - codec.states.measure(truth, floor)
        errors = errors.abs().float()
        if codec.weights is not None:
            errors *= codec.weights > 0
        # Far below a doubtful target a prediction may be right, but nothing in the data says so.
        doubted = batch.firmness < 1
        usual = errors[~doubted.any(dim=1)].amax(dim=1).quantile(0.95)
        errors = torch.where(doubted, errors.clamp_max(_MOST_DOUBT * usual), errors)
        found.append((torch.cat([state, dt[:, None], params], 1), torch.cat(signs, 1), errors))
    cells, all_signs, all_errors = map(torch.cat, zip(*found, strict=True))
    if not (all_signs.isfinite().all() and all_errors.isfinite().all()):
        raise Diverged("its predictions are not finite")
    return cells, all_signs, all_errors


@torch.enable_grad()
def _fit(guard: Guard, signs: Tensor, errors: Tensor, steps: int) -> None:
    """Poisson regression, which gives the mean error and attends to large ones."""
    mean, spread = signs.mean(dim=0), signs.std(dim=0)
    spread = torch.where(spread > 1e-4, spread, math.inf)
    unit = errors.mean().clamp_min(1e-12)
    signs, errors, network = (signs - mean) / spread, errors / unit, guard.estimator
    optimiser = torch.optim.AdamW(network.parameters(), _RATE, weight_decay=_DECAY, fused=True)
    generator = torch.Generator(signs.device).manual_seed(0)
    noise = _NOISE * torch.randn(8 * _BATCH, len(mean), generator=generator, device=signs.device)
    batches = torch.randint(len(signs), (steps, _BATCH), generator=generator, device=signs.device)
    for step, rows in enumerate(batches):
        optimiser.param_groups[0]["lr"] = _RATE * (1 - step / steps)
        logs = network(signs[rows] + noise.chunk(8)[step % 8])[:, 0].clamp_max(20)
        optimiser.zero_grad()
        (logs.exp() - errors[rows] * logs).mean().backward()
        optimiser.step()
    weights = network.state_dict()  # the scaling moves into them, where it costs nothing
    weights["0.weight"] /= spread
    weights["0.bias"] -= weights["0.weight"] @ mean
    weights["4.bias"] += unit.log()
