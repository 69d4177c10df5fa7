"""The built-in solver beside SciPy's BDF, on one core: `python benchmarks/solver.py FOLDER`.

FOLDER holds isothermal_primordial.h5 and isothermal_cloud.h5, and their networks in networks/.
"""

import sys
import time
from pathlib import Path

import h5py
import numpy as np
from scipy.integrate import solve_ivp

from codes_core.chemistry import kinetics, read_network
from codes_core.chemistry.network import ATOL, RTOL, Network
from codes_core.data.units import YEAR


def with_scipy(network: Network, state: np.ndarray, times: np.ndarray) -> np.ndarray:
    """It gets our compiled derivatives, and the analytic Jacobian of mass action."""
    system, q = network._system, len(state)
    registers, flux = kinetics.start(system, state, np.zeros(0)), np.empty(len(network.reactions))
    rows, columns = np.arange(len(flux)), system.reactants.T
    stoichiometry = np.zeros((q, len(flux)))
    stoichiometry[system.changed, np.repeat(rows, np.diff(system.starts))] = system.amounts

    def derivative(_: float, y: np.ndarray) -> np.ndarray:
        kinetics.fluxes(system, registers, np.ascontiguousarray(y), flux, False)
        return stoichiometry @ flux

    def jacobian(_: float, y: np.ndarray) -> np.ndarray:
        kinetics.fluxes(system, registers, np.ascontiguousarray(y), flux, True)
        factors, slopes = np.append(y, 1)[columns], np.zeros((len(flux), q + 1))
        for k, species in enumerate(columns):
            slopes[rows, species] += flux * np.delete(factors, k, axis=0).prod(axis=0)
        return stoichiometry @ slopes[:, :q]

    options = {"t_eval": times, "jac": jacobian, "rtol": RTOL, "atol": ATOL}
    return solve_ivp(derivative, (0, times[-1]), state, "BDF", **options).y.T


def main(folder: Path) -> None:
    for name in ("primordial", "cloud"):
        with h5py.File(folder / f"isothermal_{name}.h5") as file:
            variables = {key: x for key, x in file.attrs.items() if key.startswith("user_")}
            network = read_network(folder / "networks" / file.attrs["network"], **variables)
            states, times, truth = (
                file["state_at_t0"][:],
                YEAR * file["timesteps"][:],
                file["data"][:],
            )
            rates = network.rate_coefficients(truth[:, 0]) / file["initial_rate_coefficients"]
        print(f"{name}: rate coefficients within {np.abs(rates - 1).max():.1e}")
        network.solve(states[:1], times)
        for title, starts in (("ours", np.tile(states, (16, 1))), ("SciPy", states)):
            begin = time.perf_counter()
            if title == "ours":
                found = network.solve(starts, times)[: len(states)]
            else:
                found = np.array([with_scipy(network, state, times) for state in starts])
            rate = len(starts) / (time.perf_counter() - begin)
            error = np.abs(np.log10(found[truth > 1e-20] / truth[truth > 1e-20])).max()
            print(f"  {title}: {rate:.1f} trajectories a second, within {error:.1e} dex")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
