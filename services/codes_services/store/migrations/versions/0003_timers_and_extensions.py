"""The device that times a tuning, and the tuning's last extension."""

import sqlalchemy as sa
from alembic import op

from codes_services.store.migrations.columns import optional

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for column in optional(timer=sa.JSON, extension=sa.JSON):
        op.add_column("codes_tunings", column)
