"""`codes tune` and `codes resume`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Annotated

import typer

from codes_core.errors import InputError
from codes_services.cli import options

Out = Annotated[
    Path | None, typer.Option(help="Where to save the chosen model. [default: under CODES_HOME]")
]
Detach = Annotated[bool, typer.Option("--detach", help="With a server: do not wait.")]


def tune(
    dataset: Annotated[
        str | None, typer.Argument(metavar="DATASET", help="A path, a registered name, or demo.")
    ] = None,
    arch: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Architectures. [default: all]")
    ] = None,
    trials: Annotated[int | None, typer.Option(help="Per study.")] = None,
    epochs: Annotated[
        int | None, typer.Option(help="Per trial. [default: from the budget]")
    ] = None,
    budget: options.Budget = None,
    workers: options.Workers = None,
    seed: Annotated[int | None, typer.Option(help="[default: 42]")] = None,
    protocol: Annotated[str | None, typer.Option(help="default, or paper.")] = None,
    objective: Annotated[
        str | None, typer.Option(help="pareto (error and latency), or error (TPE and Hyperband).")
    ] = None,
    spec: Annotated[Path | None, typer.Option(help="A YAML file; flags override it.")] = None,
    name: Annotated[str | None, typer.Option(help="A name for the tuning.")] = None,
    gpus_per_trial: Annotated[float | None, typer.Option(help="From 0 to 1.")] = None,
    time_unit: options.TimeUnit = None,
    parameter_names: options.ParameterNames = None,
    temperature: options.Temperature = None,
    out: Out = None,
    detach: Detach = False,
    as_json: options.AsJson = False,
    home: options.Home = None,
    database_url: options.DatabaseUrl = None,
    ray_address: options.RayAddress = None,
    server: options.Server = None,
    token: options.Token = None,
) -> None:
    """Tune surrogates on a dataset, and save the chosen model. Runs for 5m unless told."""
    started = time.time()
    from codes_core.files import read_yaml
    from codes_services.cli.connection import connect
    from codes_services.cli.follow import Follower

    request = read_yaml(spec) if spec else {}
    if dataset is None:
        dataset = request.get("dataset")
        if not isinstance(dataset, str):
            raise InputError("name a dataset: a path, a registered name, or demo")
        if spec and (spec.parent / dataset).is_file():
            dataset = str(spec.parent / dataset)
    request |= options.given(
        architectures=arch and ",".join(arch),
        trials=trials,
        epochs=epochs,
        budget=budget,
        seed=seed,
        protocol=protocol,
        objective=objective,
        name=name,
        gpus_per_trial=gpus_per_trial,
        data=options.with_facts(request.get("data"), time_unit, parameter_names, temperature),
    )
    with connect() as connection:
        follower = Follower(connection, workers, out, detach, as_json, started)
        tuning = connection.client.launch(request | {"dataset": connection.registered(dataset)})
        follower.follow(tuning, dataset)


def resume(
    tuning: options.TuningName,
    workers: options.Workers = None,
    out: Out = None,
    detach: Detach = False,
    as_json: options.AsJson = False,
    home: options.Home = None,
    database_url: options.DatabaseUrl = None,
    ray_address: options.RayAddress = None,
    server: options.Server = None,
    token: options.Token = None,
) -> None:
    """Go on with a tuning that was interrupted or cancelled."""
    from codes_services.cli.connection import connect
    from codes_services.cli.follow import Follower

    with connect() as connection:
        follower = Follower(connection, workers, out, detach, as_json, None)
        resumed = connection.client.control(connection.find(tuning)["id"], "resume")
        follower.follow(resumed, resumed["dataset"])
