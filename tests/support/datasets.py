"""Small datasets with closed-form solutions."""

import h5py
import numpy as np


def decay(parametric=False, n_times=21, sizes=(48, 12, 16)):
    """A turns into B at rate k, and the gas cools toward 10 K."""
    rng, times = np.random.default_rng(0), np.geomspace(0.01, 10, n_times)
    content = {"timesteps": times, "labels": ["Tgas", "A", "B"], "time_unit": "yr"}
    for name, n in zip(("train", "test", "val"), sizes, strict=True):
        hot, a, b = 10 ** rng.uniform([2, -1, -4], [4, 1, -2], (n, 3)).T[..., None]
        params = 10 ** rng.uniform(-0.7, 0, (n, 2)) if parametric else np.full((n, 2), 0.5)
        left, warm = np.exp(-params.T[..., None] * times)
        content[name] = np.stack([10 + hot * warm, a * left, b + a * (1 - left)], axis=-1)
        if parametric:
            content |= {f"{name}_params": params, "parameter_names": ["k", "cooling"]}
    return content


def oscillator():
    rng, times = np.random.default_rng(0), np.linspace(0, 3, 21)
    content = {"timesteps": times}
    for name, n in (("train", 64), ("test", 12), ("val", 16)):
        amplitude, phase = rng.uniform([0.5, 0], [2, 2 * np.pi], (n, 2)).T[..., None]
        angle = times + phase
        content[name] = np.stack([amplitude * np.cos(angle), -amplitude * np.sin(angle)], axis=-1)
    return content


def write(path, content):
    with h5py.File(path, "w") as file:
        for name, value in content.items():
            if name.startswith(("train", "test", "val", "timesteps")):
                file[name] = value
            else:
                file.attrs[name] = value
    return path
