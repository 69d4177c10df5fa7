"""Species and what they conserve, reaction networks, and a solver for those."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from codes_core.chemistry.network import Network


def read_network(path: str | PathLike[str], **variables: float) -> Network:
    """Open a KROME network file, with the values of its `@common` variables. It is isothermal."""
    from codes_core.chemistry.network import Network
    from codes_core.files import read_text

    return Network(read_text(path), variables, shown_as=str(path))
