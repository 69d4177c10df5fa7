"""The registry of datasets. Files are kept by content, so a new upload harms no older tuning."""

from __future__ import annotations

import threading
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import select
from sqlalchemy.dialects import postgresql, sqlite

from codes_core.data import DEMO_DIGEST, DEMO_NAME, DEMO_PATH
from codes_core.data.hdf5 import read_dataset
from codes_core.data.options import DataOptions
from codes_core.data.transforms import Transforms, fit_transforms
from codes_core.errors import InputError, unknown
from codes_core.files import replacing
from codes_services.store.database import Database
from codes_services.store.errors import Conflict, NotFound
from codes_services.store.tables import DatasetRow

_one_in_memory = threading.Lock()


@cache
def _demo() -> DatasetRow:
    return DatasetRow(name=DEMO_NAME, digest=DEMO_DIGEST, summary=read_dataset(DEMO_PATH).summary())


def list_datasets(db: Database) -> list[DatasetRow]:
    with db.sessions() as session:
        return [_demo(), *session.scalars(select(DatasetRow).order_by(DatasetRow.name))]


def find_dataset(db: Database, name: str) -> DatasetRow:
    with db.sessions() as session:
        row = _demo() if name == DEMO_NAME else session.get(DatasetRow, name)
    if row is None:
        raise NotFound(unknown("dataset", name, [d.name for d in list_datasets(db)]), "dataset")
    return row


def prepared(
    db: Database, digest: str, name: str, options: DataOptions
) -> tuple[dict[str, Any], Transforms]:
    """A dataset's summary and transforms under these options, or why it cannot be trained on."""
    path = db.artifacts.dataset(digest)
    try:
        with _one_in_memory:
            dataset = read_dataset(path, shown_as=name).with_options(options)
            transforms = fit_transforms(dataset, options)
    except InputError as error:
        raise InputError(error.cause, f"data.{error.field}" if error.field else "dataset") from None
    return dataset.summary() | {"error_unit": transforms.error_unit}, transforms


def add_dataset(db: Database, name: str, upload: Path) -> DatasetRow:
    """Check a file that lies in the artifact folder, and move it into the registry."""
    if name == DEMO_NAME:
        raise Conflict(f"'{DEMO_NAME}' is the bundled dataset; choose another name", "name")
    with _one_in_memory:
        summary = read_dataset(upload, name, db.settings.max_dataset_size).summary()
    content = {"digest": summary["digest"], "summary": summary}
    if summary["digest"] != DEMO_DIGEST:
        with replacing(db.artifacts.dataset(summary["digest"])) as scratch:
            upload.replace(scratch)
    insert = sqlite.insert if db.engine.dialect.name == "sqlite" else postgresql.insert
    statement = insert(DatasetRow).values(name=name, **content)
    with db.sessions.begin() as session:
        session.execute(statement.on_conflict_do_update(index_elements=["name"], set_=content))
    return DatasetRow(name=name, **content)
