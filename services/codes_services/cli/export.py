"""`codes export`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from codes_core.errors import InputError
from codes_services.cli import options, render
from codes_services.cli.render import Json, number


def export(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    to: Annotated[str, typer.Option(help="c (with a Fortran module), onnx or pt2.")] = "c",
    name: Annotated[str, typer.Option(help="The prefix of files and functions.")] = "codes",
    fallback: Annotated[
        str | None, typer.Option(help="The share of ordinary cells to flag. [default: 5%]")
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="Or the error in dex that 99% of trusted cells keep.")
    ] = None,
    solver_time: Annotated[
        str | None, typer.Option(help="Of your solver per cell, such as 340us, for the card.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a model as standalone code, check it against Python, and add a model card."""
    from codes_core import load
    from codes_core.export.spec import ExportSpec
    from codes_core.files import write_file

    asked = options.given(fallback=fallback, tolerance=tolerance, solver_time=solver_time)
    spec = ExportSpec.parse(asked | {"to": to, "name": name})
    options.check_writable(out / "model_card.html")
    if spec.to == "c":
        _keep_users_build_files(out)

    from codes_core.export.writing import export as write
    from codes_core.training.process import prepare_process

    prepare_process(threads=1)
    files, card = write(load(model), spec)
    for file, content in files.items():
        write_file(out / file, content)
    if as_json:
        del card["trust_levels"]
        return render.print_json(card | {"files": [str(out / file) for file in files]})
    render.out.print(f"Wrote {', '.join(files)} to {out}")
    return render.facts({f"  {title}": text for title, text in _facts(card).items()})


def _keep_users_build_files(folder: Path) -> None:
    for path in (folder / "Makefile", folder / "CMakeLists.txt"):
        if path.is_file() and not path.read_bytes().startswith(b"# Written by codes-hpo"):
            raise InputError(f"{path} is not from an export; name a folder of its own", "--out")


def _facts(card: Json) -> dict[str, str]:
    trust, speed, unit = card["trust"], card["speed"], card["error_unit"]
    facts = {
        "Against Python": f"within {card['check']['max']:.1g} dex",
        "Time": f"{number(speed['seconds_per_cell'] * 1e6)} µs per cell on one core",
        "Flagged": f"{trust['flagged']:.1%} of ordinary cells",
        "Trusted cells": f"mLAE {number(trust['mlae'])} {unit}; "
        f"the worst species of 99% is within {number(trust['tail'])}",
    }
    if added := card["integrator"]:
        facts["Integrator"] = f"{added['method']} add {added['mean']:.1g} dex on average"
    if len(gains := speed["speed_ups"]) == 1:
        facts["Speed-up"] = f"{gains[0]['raw']:.0f} raw, {gains[0]['effective']:.1f} with fallback"
    return facts
