"""Datasets, tunings, studies, trials and the coordinator's heartbeat."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def _optional(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name, kind in types.items()]


def upgrade() -> None:
    op.create_table(
        "codes_datasets",
        *_required(name=sa.Text, digest=sa.Text, summary=sa.JSON),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "codes_tunings",
        *_required(id=sa.Text, name=sa.Text, state=sa.Text, settled=sa.Boolean, spec=sa.JSON),
        *_required(dataset=sa.JSON, elapsed=sa.Double, created=sa.DateTime),
        *_optional(reason=sa.Text, gpus_per_trial=sa.Double, chosen=sa.JSON),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_codes_tunings_state", "codes_tunings", ["state"])
    op.create_table(
        "codes_studies",
        *_required(id=sa.Integer, tuning_id=sa.Text, name=sa.Text, architecture=sa.Text),
        *_required(stage=sa.Text, state=sa.Text),
        *_optional(reason=sa.Text, plan=sa.JSON),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name", name="codes_studies_name"),
        sa.ForeignKeyConstraint(["tuning_id"], ["codes_tunings.id"], ondelete="CASCADE"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_codes_studies_tuning_id", "codes_studies", ["tuning_id"])
    op.create_table(
        "codes_trials",
        *_required(study_id=sa.Integer, number=sa.Integer, state=sa.Text, params=sa.JSON),
        *_required(config=sa.JSON, step=sa.BigInteger, total_steps=sa.BigInteger),
        *_required(losses=sa.Integer, seconds=sa.Double, training_seconds=sa.Double),
        *_required(metrics=sa.JSON, curve=sa.JSON),
        *_optional(reason=sa.Text, lae99=sa.Double, latency=sa.Double, position=sa.Integer),
        sa.PrimaryKeyConstraint("study_id", "number"),
        sa.ForeignKeyConstraint(["study_id"], ["codes_studies.id"], ondelete="CASCADE"),
    )
    op.create_table(
        "codes_status",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        *_required(seen=sa.DateTime, workers=sa.Integer, busy=sa.Integer),
    )
