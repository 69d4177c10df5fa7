"""Benchmarks and their trainings."""

import sqlalchemy as sa
from alembic import op

from codes_services.store.migrations.columns import optional, required

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "codes_benchmarks",
        *required(id=sa.Text, name=sa.Text, state=sa.Text, settled=sa.Boolean, spec=sa.JSON),
        *required(dataset=sa.JSON, elapsed=sa.Double, created=sa.DateTime),
        *optional(reason=sa.Text, gpus_per_trial=sa.Double, source=sa.JSON),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_codes_benchmarks_state", "codes_benchmarks", ["state"])
    op.create_table(
        "codes_trainings",
        *required(benchmark_id=sa.Text, number=sa.Integer, architecture=sa.Text, modality=sa.Text),
        *required(setting=sa.Integer, seed=sa.BigInteger, config=sa.JSON, state=sa.Text),
        *required(step=sa.BigInteger, losses=sa.Integer, seconds=sa.Double),
        *optional(reason=sa.Text, pace=sa.JSON, total_steps=sa.BigInteger),
        sa.PrimaryKeyConstraint("benchmark_id", "number"),
        sa.ForeignKeyConstraint(["benchmark_id"], ["codes_benchmarks.id"], ondelete="CASCADE"),
    )
