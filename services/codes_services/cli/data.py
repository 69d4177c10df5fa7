"""`codes data`."""

from __future__ import annotations

from typing import Any

import typer

from codes_services.cli import options, render
from codes_services.cli.connection import open_dataset

app = typer.Typer(help="Datasets.", no_args_is_help=True)


@app.command()
def info(
    dataset: options.DatasetName,
    as_json: options.AsJson = False,
    home: options.Home = None,
    database_url: options.DatabaseUrl = None,
    server: options.Server = None,
    token: options.Token = None,
) -> None:
    """Check a dataset, and show what it holds and how it would be transformed."""
    from codes_core.data.options import DataOptions
    from codes_core.data.transforms import fit_transforms

    data = open_dataset(dataset)
    transforms, summary = fit_transforms(data, DataOptions()), data.summary()
    grid = "linear" if transforms.clock.origin is None else "logarithmic"
    columns: list[dict[str, Any]] = [
        {"name": name, "kind": kind, "low": low, "high": high, "log10": log10}
        for kind, names, fitted in (
            ("quantity", data.about.labels, transforms.states),
            ("parameter", data.about.parameter_names, transforms.params),
        )
        for name, low, high, log10 in zip(names, fitted.low, fitted.high, fitted.log10, strict=True)
    ]
    if as_json:
        extra = {"time_grid": grid, "error_unit": transforms.error_unit, "columns": columns}
        return render.print_json(summary | extra | {"conserved": list(transforms.invariants)})
    first, last = summary["time_range"]
    unit = data.about.time_unit or "(unit unknown)"
    render.facts(
        {
            "Trajectories": ", ".join(
                f"{n:,} {role}" for role, n in summary["trajectories"].items()
            ),
            "Times": f"{len(data.times)}, {grid}, from {first:g} to {last:g} {unit}",
            "Temperature": data.about.temperature or "no column",
            "Conserved": ", ".join(transforms.invariants) or "nothing that the labels name",
            "Errors in": transforms.error_unit,
            "SHA-256": data.about.digest,
        }
    )
    rows = (
        [
            c["name"],
            c["kind"],
            *map(render.number, (c["low"], c["high"])),
            "log10" if c["log10"] else "linear",
        ]
        for c in columns
    )
    header = ["Column", "Kind", "Lowest", "Highest", "Scale"]
    return render.out.print("", render.table(header, rows), soft_wrap=False)
