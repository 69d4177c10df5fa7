"""Datasets, tunings, studies, trials and the coordinator's heartbeat."""

import sqlalchemy as sa
from alembic import op

from codes_services.store.migrations.columns import optional, required

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "codes_datasets",
        *required(name=sa.Text, digest=sa.Text, summary=sa.JSON),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "codes_tunings",
        *required(id=sa.Text, name=sa.Text, state=sa.Text, settled=sa.Boolean, spec=sa.JSON),
        *required(dataset=sa.JSON, elapsed=sa.Double, created=sa.DateTime),
        *optional(reason=sa.Text, gpus_per_trial=sa.Double, chosen=sa.JSON),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_codes_tunings_state", "codes_tunings", ["state"])
    op.create_table(
        "codes_studies",
        *required(id=sa.Integer, tuning_id=sa.Text, name=sa.Text, architecture=sa.Text),
        *required(stage=sa.Text, state=sa.Text),
        *optional(reason=sa.Text, plan=sa.JSON),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name", name="codes_studies_name"),
        sa.ForeignKeyConstraint(["tuning_id"], ["codes_tunings.id"], ondelete="CASCADE"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_codes_studies_tuning_id", "codes_studies", ["tuning_id"])
    op.create_table(
        "codes_trials",
        *required(study_id=sa.Integer, number=sa.Integer, state=sa.Text, params=sa.JSON),
        *required(config=sa.JSON, step=sa.BigInteger, total_steps=sa.BigInteger),
        *required(losses=sa.Integer, seconds=sa.Double, training_seconds=sa.Double),
        *required(metrics=sa.JSON, curve=sa.JSON),
        *optional(reason=sa.Text, lae99=sa.Double, latency=sa.Double, position=sa.Integer),
        sa.PrimaryKeyConstraint("study_id", "number"),
        sa.ForeignKeyConstraint(["study_id"], ["codes_studies.id"], ondelete="CASCADE"),
    )
    op.create_table(
        "codes_status",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        *required(seen=sa.DateTime, workers=sa.Integer, busy=sa.Integer),
    )
