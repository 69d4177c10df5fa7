"""Creating generations."""

from __future__ import annotations

from codes_core.data import DEMO_NAME
from codes_core.errors import InputError
from codes_core.generation.spec import GenerationSpec
from codes_services.store.database import Database
from codes_services.store.runs import check_room, new_run, save
from codes_services.store.tables import GenerationRow


def create_generation(db: Database, spec: GenerationSpec, may_name_code: bool) -> GenerationRow:
    """Check the spec and its network, and queue it."""
    from codes_core.generation.sampling import Sampler  # this imports torch

    if (":" in (spec.solver or "") or spec.solver_folder is not None) and not may_name_code:
        raise InputError("a service runs only solvers that are installed on its workers", "solver")
    if spec.name == DEMO_NAME:
        raise InputError(f"'{DEMO_NAME}' is the bundled dataset; choose another name", "name")
    check_room(db)
    state, _ = Sampler(spec).take(1)
    size = spec.trajectories * 4 * (spec.times.count * state.size + len(spec.parameters))
    if size > (limit := db.settings.max_dataset_size) - 8 * spec.times.count:
        cause = f"they would take {size / 2**30:.3g} GiB; the limit is {limit / 2**30:.3g} GiB"
        raise InputError(cause, "trajectories")
    save(db, row := new_run(GenerationRow, spec, {}))
    return row
