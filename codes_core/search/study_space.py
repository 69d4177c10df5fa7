"""The user's changes to the search spaces."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from codes_core.data.transforms import Transforms
from codes_core.errors import InputError, unknown
from codes_core.schema import match_name
from codes_core.surrogates.config import Config
from codes_core.surrogates.registry import architecture_name, surrogate_class
from codes_core.surrogates.size import check_size
from codes_core.surrogates.space import Space, change_space, largest

_ALL = "all"
Changes = Mapping[str, dict[str, Any]]  # by architecture, or under `all`


def changed_space(space: Space, wanted: Changes, architecture: str, n_parameters: int) -> Space:
    config = surrogate_class(architecture).config_class
    if n_parameters == 0:
        space = {name: d for name, d in space.items() if name != "params_to"}
    asked: dict[str, str] = {}
    for key in sorted(wanted, key=lambda key: key.lower() != _ALL):
        changes = wanted[key]
        if key.lower() == _ALL:
            changes = {n: c for n, c in changes.items() if match_name(n, config.model_fields)}
        elif _architecture_of(key) != architecture:
            continue
        space = change_space(space, changes, config, f"spaces.{key}")
        asked |= {str(match_name(name, config.model_fields)): key for name in changes}
    idle = [name for name in space if not _can_apply(name, space, config)]
    for name in set(idle) & set(asked):
        other, needed = config.conditions[name]
        cause = f"has no effect unless {other} can be {needed}"
        raise InputError(cause, f"spaces.{asked[name]}.{name}")
    return {name: d for name, d in space.items() if name not in idle}


def check_spaces(spaces: Mapping[str, Space], wanted: Changes, transforms: Transforms) -> None:
    """Refuse networks that are too large, and changes for all that no architecture knows."""
    known: dict[str, Any] = {}
    for architecture, space in spaces.items():
        config = surrogate_class(architecture).config_class
        known |= config.model_fields
        try:
            check_size(architecture, config.parse(largest(space, config)), transforms)
        except InputError as error:
            raise InputError(f"at the top of its ranges, {error}", "spaces") from None
    for key, changes in wanted.items():
        for name in changes if key.lower() == _ALL else ():
            if match_name(name, known) is None:
                raise InputError(unknown("hyperparameter", name, known), f"spaces.{key}")


def _architecture_of(key: str) -> str:
    try:
        return architecture_name(key)
    except InputError as error:
        raise InputError(error.cause, "spaces") from None


def _can_apply(name: str, space: Space, config: type[Config]) -> bool:
    if name not in config.conditions:
        return True
    other, needed = config.conditions[name]
    options = space.get(other, config.model_fields[other].default)
    return needed in options if isinstance(options, list) else needed == options
