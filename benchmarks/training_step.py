"""Our training step against a bare PyTorch loop on the same network, loss, optimiser and batch.

The bare loop reuses one batch that is already in place, and has no schedule or monitoring.
"""

import argparse
import statistics
import time

import torch

from codes_core.data import DEMO_PATH
from codes_core.data.hdf5 import read_dataset
from codes_core.evaluation.latency import synchronise
from codes_core.surrogates.registry import BUILT_IN
from codes_core.training.batches import ShuffledEpochs
from codes_core.training.optimisers import make_criterion
from codes_core.training.problem import Problem, default_device
from codes_core.training.trainer import Trainer

SMALL = {"hidden_width": 32, "hidden_layers": 2}
ROUNDS = 7


def bare_loop(problem: Problem, architecture: str, config: dict, steps: int) -> float:
    network = problem.new_model(architecture, config, 0).network
    batch = next(ShuffledEpochs(network, problem.resident, 0).stream(0))
    criterion = make_criterion(network.config)
    optimiser = torch.optim.AdamW(network.parameters(), network.config.learning_rate, fused=True)
    start = time.perf_counter()
    for _ in range(steps):
        optimiser.zero_grad()
        network.loss(batch, criterion).backward()
        optimiser.step()
    synchronise(problem.device)
    return (time.perf_counter() - start) / steps


def our_loop(problem: Problem, architecture: str, config: dict, steps: int) -> float:
    # The first stretch of a run, with its point of the learning curve.
    trainer = Trainer(problem, problem.new_model(architecture, config, 0), 8 * steps)
    start = time.perf_counter()
    while trainer.step < steps:
        trainer.advance()
    return (time.perf_counter() - start) / trainer.step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default=DEMO_PATH)
    torch.set_num_threads(1)
    problem = Problem(read_dataset(parser.parse_args().dataset), device=default_device())
    print(f"| Network ({problem.device}) | Bare loop, ms | Ours, ms | Ratio |\n|---|---|---|---|")
    for architecture, config in [("fully_connected", SMALL), *((name, {}) for name in BUILT_IN)]:
        # The same tiny rate on both sides keeps the latent ODE's cost from drifting apart.
        config = config | {"learning_rate": 1e-6, "optimizer": "adamw"}
        steps = max(20, int(0.5 / bare_loop(problem, architecture, config, 20)))
        rounds = [
            [loop(problem, architecture, config, steps) for loop in (bare_loop, our_loop)]
            for _ in range(ROUNDS)
        ]
        bare, ours = (1e3 * statistics.median(column) for column in zip(*rounds, strict=True))
        ratio = statistics.median(b / a for a, b in rounds)
        name = architecture + (", 2 x 32" if "hidden_width" in config else "")
        print(f"| {name} | {bare:.2f} | {ours:.2f} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
