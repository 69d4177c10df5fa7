"""A solver that is installed by its entry point."""

import numpy as np


def solve(state, times, params):
    if params[0] > 1:
        raise ArithmeticError("too stiff")
    return state * np.exp(-params[0] * times)[:, None]
