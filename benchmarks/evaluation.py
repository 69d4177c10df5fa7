"""The time and memory of `codes evaluate` on a large test split, and the time to render a report.

Everything runs on one thread. The test split of DATASET is repeated up to the size wanted.
Run it as `python -m benchmarks.evaluation DATASET`.
"""

import argparse
import math
import multiprocessing
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import psutil
import torch

from codes_core.data.dataset import Dataset, Split
from codes_core.data.hdf5 import read_dataset
from codes_core.evaluation.evaluate import evaluate
from codes_core.model import ROWS_PER_CALL, Model
from codes_core.surrogates.registry import BUILT_IN
from codes_core.training.fit import fit
from codes_core.training.problem import Problem
from codes_core.training.process import prepare_process


def timed(call: Callable[[], object]) -> tuple[float, float]:
    """Seconds, and the peak rise of resident memory in MiB."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.02):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    call()
    done.set()
    return time.perf_counter() - start, (max(sizes) - sizes[0]) / 2**20


@torch.inference_mode()
def forward(model: Model, dataset: Dataset) -> None:
    """Every prediction of the test split once, in the chunks that suit the processor best."""
    size = max(1, 2 * ROWS_PER_CALL // len(dataset.times))
    dts = model.tensor(dataset.times - dataset.times[0])
    for first in range(0, len(dataset.test), size):
        part = dataset.test[first : first + size]
        model.unroll(model.tensor(part.states[:, 0]), dts, model.tensor(part.params))


def evaluation_row(path: str, architecture: str, predictions: int, seconds: float) -> str:
    prepare_process(threads=1)
    dataset = read_dataset(path)
    problem = Problem(dataset)
    model = fit(problem, problem.new_model(architecture, {}, 42), seconds=seconds)
    rows = np.arange(math.ceil(predictions / len(dataset.times))) % len(dataset.test)
    dataset = replace(dataset, test=Split(dataset.test.states[rows], dataset.test.params[rows]))
    whole, memory = timed(lambda: evaluate(model, dataset))
    own, _ = timed(lambda: forward(model, dataset))
    cells = f"{own:.1f} | {whole:.1f} | {whole / (2 * own + 5):.2f} | {memory:.0f}"
    return f"| `{architecture}` | {predictions:,} | {cells} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--arch", nargs="*", default=list(BUILT_IN))
    parser.add_argument("--predictions", type=int, nargs="*", default=[10**6, 10**7])
    parser.add_argument("--seconds", type=float, default=1, help="Of training, per model.")
    options = parser.parse_args()
    print("| Model | Predictions | Forward (s) | Evaluate (s) | Over 2 forward + 5 s | MiB |")
    print("|---" * 6 + "|")
    # A new process for each row, so that none finds memory that an earlier one has freed.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for architecture in options.arch:
            for count in options.predictions:
                arguments = (options.dataset, architecture, count, options.seconds)
                print(pool.submit(evaluation_row, *arguments).result(), flush=True)


if __name__ == "__main__":
    main()
