"""`codes list`, `show`, `cancel`, `delete` and `pull`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from codes_services.cli import options, render
from codes_services.cli.connection import connect


def list_tunings(
    as_json: options.AsJson = False,
    home: options.Home = None,
    database_url: options.DatabaseUrl = None,
    server: options.Server = None,
    token: options.Token = None,
) -> None:
    """List tunings, the newest first."""
    with connect() as connection:
        tunings = connection.client.tunings()
    if as_json:
        return render.print_json({"tunings": tunings})
    if not tunings:
        return render.out.print("No tunings yet. Try `codes tune demo`.")
    rows = (
        [
            tuning["id"],
            tuning["name"],
            tuning["state"],
            tuning["created"][:16].replace("T", " "),
            sum(sum(study["trials"].values()) for study in tuning["studies"]),
            render.number(tuning["chosen"] and tuning["chosen"]["model"]["lae99"]),
        ]
        for tuning in tunings
    )
    header = ["Id", "Name", "State", "Created (UTC)", "Trials", "LAE99"]
    return render.out.print(render.table(header, rows), soft_wrap=False)


def show(
    tuning: options.TuningName,
    trials: Annotated[bool, typer.Option("--trials", help="Also each trial and its end.")] = False,
    as_json: options.AsJson = False,
    home: options.Home = None,
    database_url: options.DatabaseUrl = None,
    server: options.Server = None,
    token: options.Token = None,
) -> None:
    """Show a tuning's progress, Pareto front and chosen model."""
    with connect() as connection:
        client, found = connection.client, connection.find(tuning)
        listed = [t for s in found["studies"] for t in client.trials(s["id"])] if trials else []
        if as_json:
            return render.print_json(found | ({"trials": listed} if trials else {}))
        render.result(found, client.pareto(found["id"]))
    if trials:
        rows = (
            [
                t["architecture"],
                t["number"],
                t["state"],
                render.number(t["lae99"]),
                t["reason"] or "",
            ]
            for t in listed
        )
        header = ["Architecture", "Trial", "State", "LAE99", "Reason"]
        render.out.print("", render.table(header, rows), soft_wrap=False)
    return None


def cancel(
    tuning: options.TuningName,
    as_json: options.AsJson = False,
    home: options.Home = None,
    database_url: options.DatabaseUrl = None,
    server: options.Server = None,
    token: options.Token = None,
) -> None:
    """Stop a tuning. Its finished trials are kept, and it can be resumed."""
    with connect() as connection:
        tuning_id = connection.find(tuning)["id"]
        connection.client.control(tuning_id, "cancel")
        connection.settle()
        cancelled = connection.client.tuning(tuning_id)
    if as_json:
        render.print_json(cancelled)
    else:
        render.out.print(render.headline(cancelled))


def delete(
    tuning: options.TuningName,
    home: options.Home = None,
    database_url: options.DatabaseUrl = None,
    server: options.Server = None,
    token: options.Token = None,
) -> None:
    """Remove a tuning that is not running, with its studies and its trials' models."""
    with connect() as connection:
        tuning_id = connection.find(tuning)["id"]
        connection.client.delete(tuning_id)
        connection.settle()
    render.out.print(f"Deleted {tuning_id}")


def pull(
    tuning: options.TuningName,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="Where to save the model.")],
    as_json: options.AsJson = False,
    home: options.Home = None,
    database_url: options.DatabaseUrl = None,
    server: options.Server = None,
    token: options.Token = None,
) -> None:
    """Save a tuning's chosen model."""
    options.check_writable(out)
    with connect() as connection:
        found = connection.find(tuning)
        connection.client.pull(found["id"], out)
    if found["chosen"] and found["chosen"]["note"]:
        render.err.print(found["chosen"]["note"])
    if as_json:
        render.print_json({"model": str(out), "chosen": found["chosen"]})
    else:
        render.out.print(f"Saved to {out}")
