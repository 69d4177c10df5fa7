"""Generations of datasets."""

import sqlalchemy as sa
from alembic import op

from codes_services.store.migrations.columns import optional, required

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "codes_generations",
        *required(id=sa.Text, name=sa.Text, state=sa.Text, settled=sa.Boolean, spec=sa.JSON),
        *required(dataset=sa.JSON, elapsed=sa.Double, created=sa.DateTime),
        *required(solved=sa.Integer, failures=sa.JSON),
        *optional(reason=sa.Text, gpus_per_trial=sa.Double, base=sa.Text),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_codes_generations_state", "codes_generations", ["state"])
