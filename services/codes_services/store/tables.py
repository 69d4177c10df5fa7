"""Our tables. Their prefix keeps them apart from Optuna's, which share the database."""

from __future__ import annotations

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, Text, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class State(StrEnum):
    """Of a run or a study."""

    QUEUED = "queued"
    RUNNING = "running"
    PAUSED = "paused"
    COMPLETED = "completed"
    CANCELLED = "cancelled"
    FAILED = "failed"
    DELETED = "deleted"  # hidden, until the coordinator has removed it


class TrialState(StrEnum):
    RUNNING = "running"
    COMPLETE = "complete"
    PRUNED = "pruned"
    FAILED = "failed"


class TrainingState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETE = "complete"
    FAILED = "failed"


class Stage(StrEnum):
    SEARCH = "search"
    FINE_TUNING = "fine_tuning"
    FINAL = "final"


ACTIVE = (State.QUEUED, State.RUNNING)


def now() -> datetime:
    """UTC without a zone, which SQLite could not store."""
    return datetime.now(UTC).replace(tzinfo=None)


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {
        str: Text,
        float: Double,
        dict[str, Any]: JSON(none_as_null=True),
        list[dict[str, Any]]: JSON,
    }


class DatasetRow(Base):
    __tablename__ = "codes_datasets"

    name: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str]
    summary: Mapped[dict[str, Any]]


class RunRow(Base):
    __abstract__ = True
    kind: ClassVar[str]

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    state: Mapped[str] = mapped_column(index=True)
    reason: Mapped[str | None]
    # False from a user's pause, cancel or delete until the coordinator has acted on it.
    settled: Mapped[bool] = mapped_column(default=True)
    spec: Mapped[dict[str, Any]]
    dataset: Mapped[dict[str, Any]]  # its summary, since the name may be given to another file
    gpus_per_trial: Mapped[float | None]
    elapsed: Mapped[float] = mapped_column(default=0.0)
    created: Mapped[datetime] = mapped_column(default=now)


class TuningRow(RunRow):
    __tablename__ = "codes_tunings"
    kind = "tuning"

    chosen: Mapped[dict[str, Any] | None]
    timer: Mapped[dict[str, Any] | None]  # the device's name, and the reference network's seconds
    extension: Mapped[dict[str, Any] | None]  # the last one's `round`, and `since` when it ran


class BenchmarkRow(RunRow):
    __tablename__ = "codes_benchmarks"
    kind = "benchmark"

    source: Mapped[dict[str, Any] | None]  # its tuning's trials, which may since have been deleted


class GenerationRow(RunRow):
    """Its `dataset` is empty until it is complete."""

    __tablename__ = "codes_generations"
    kind = "generation"

    base: Mapped[str | None]  # the digest of the dataset that it adds to
    solved: Mapped[int] = mapped_column(default=0)
    failures: Mapped[dict[str, Any]] = mapped_column(default=dict)  # a count and a state, by cause


RUN_TABLES: tuple[type[RunRow], ...] = (TuningRow, BenchmarkRow, GenerationRow)


class TrainingRow(Base):
    """One of a benchmark's models."""

    __tablename__ = "codes_trainings"

    benchmark_id: Mapped[str] = mapped_column(
        ForeignKey(BenchmarkRow.id, ondelete="CASCADE"), primary_key=True
    )
    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    architecture: Mapped[str]
    modality: Mapped[str]
    setting: Mapped[int]
    seed: Mapped[int] = mapped_column(BigInteger)
    config: Mapped[dict[str, Any]]
    state: Mapped[str] = mapped_column(default=TrainingState.QUEUED)
    reason: Mapped[str | None]
    pace: Mapped[dict[str, Any] | None]
    step: Mapped[int] = mapped_column(BigInteger, default=0)
    total_steps: Mapped[int | None] = mapped_column(BigInteger)
    losses: Mapped[int] = mapped_column(default=0)
    seconds: Mapped[float] = mapped_column(default=0.0)


class StudyRow(Base):
    __tablename__ = "codes_studies"
    __table_args__ = (
        UniqueConstraint("name", name="codes_studies_name"),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    tuning_id: Mapped[str] = mapped_column(ForeignKey(TuningRow.id, ondelete="CASCADE"), index=True)
    name: Mapped[str]
    architecture: Mapped[str]
    stage: Mapped[str]
    state: Mapped[str] = mapped_column(default=State.QUEUED)
    reason: Mapped[str | None]
    plan: Mapped[dict[str, Any] | None]


class TrialRow(Base):
    __tablename__ = "codes_trials"

    study_id: Mapped[int] = mapped_column(
        ForeignKey(StudyRow.id, ondelete="CASCADE"), primary_key=True
    )
    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    state: Mapped[str] = mapped_column(default=TrialState.RUNNING)
    reason: Mapped[str | None]
    params: Mapped[dict[str, Any]]  # what was searched, as in Optuna
    config: Mapped[dict[str, Any]]  # that, and what the space fixes
    step: Mapped[int] = mapped_column(BigInteger, default=0)
    total_steps: Mapped[int] = mapped_column(BigInteger)
    losses: Mapped[int] = mapped_column(default=0)  # weighted, since the last checkpoint
    seconds: Mapped[float] = mapped_column(default=0.0)
    training_seconds: Mapped[float] = mapped_column(default=0.0)
    lae99: Mapped[float | None]
    latency: Mapped[float | None]
    metrics: Mapped[dict[str, Any]] = mapped_column(default=dict)
    curve: Mapped[list[dict[str, Any]]] = mapped_column(default=list)
    position: Mapped[int | None]  # among the study's trials, in the order that they ended


class StatusRow(Base):
    """The leading coordinator's heartbeat."""

    __tablename__ = "codes_status"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    seen: Mapped[datetime]
    workers: Mapped[int]
    busy: Mapped[int]
