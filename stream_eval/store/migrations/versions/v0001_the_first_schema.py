"""The first schema"""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "alert_events",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("alert_id", sa.Text(), nullable=False),
        sa.Column("condition", sa.Text(), nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("at_ms", sa.BigInteger(), nullable=False),
        sa.Column("published", sa.Boolean(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("alert_events_by_alert", "alert_events", ["alert_id", "condition"], unique=True)
    op.create_index(
        "alert_events_by_time", "alert_events", ["project", "at_ms", "id"], unique=False
    )
    op.create_index(
        "alert_events_unpublished",
        "alert_events",
        ["id"],
        unique=False,
        sqlite_where=sa.text("NOT published"),
        postgresql_where=sa.text("NOT published"),
    )
    op.create_table(
        "alerts",
        sa.Column("alert_id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("monitor_id", sa.Text(), nullable=False),
        sa.Column("acknowledged_ms", sa.BigInteger(), nullable=True),
        sa.Column("ended_ms", sa.BigInteger(), nullable=True),
        sa.Column("scope", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("alert_id"),
    )
    op.create_index("alerts_by_end", "alerts", ["ended_ms", "project"], unique=False)
    op.create_table(
        "buckets",
        sa.Column("project", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("subject", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("width_ms", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("start_ms", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("variant", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("layer", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("service", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("environment", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("release", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("count", sa.BigInteger(), nullable=False),
        sa.Column("total", sa.Double(), nullable=False),
        sa.Column("squares", sa.Double(), nullable=False),
        sa.Column("passes", sa.BigInteger(), nullable=False),
        sa.Column("histogram", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint(
            "project",
            "subject",
            "width_ms",
            "start_ms",
            "name",
            "variant",
            "layer",
            "service",
            "environment",
            "release",
        ),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "cases",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("dataset_pk", sa.BigInteger(), nullable=False),
        sa.Column("item_id", sa.Text(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("is_current", sa.Boolean(), nullable=False),
        sa.Column("source_trace_id", sa.Text(), nullable=True),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "cases_by_source",
        "cases",
        ["project", "source_trace_id"],
        unique=False,
        sqlite_where=sa.text("source_trace_id IS NOT NULL"),
        postgresql_where=sa.text("source_trace_id IS NOT NULL"),
    )
    op.create_index(
        "cases_current",
        "cases",
        ["dataset_pk", "item_id"],
        unique=True,
        sqlite_where=sa.text("is_current"),
        postgresql_where=sa.text("is_current"),
    )
    op.create_index("cases_in_order", "cases", ["dataset_pk", "position"], unique=False)
    op.create_table(
        "chunks",
        sa.Column("trace_pk", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("digest", sa.LargeBinary(), autoincrement=False, nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("trace_pk", "digest"),
    )
    op.create_table(
        "datasets",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("dataset_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=True),
        sa.Column("created_ms", sa.BigInteger(), nullable=False),
        sa.Column("item_count", sa.BigInteger(), nullable=False),
        sa.Column("last_position", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("datasets_by_id", "datasets", ["project", "dataset_id"], unique=True)
    op.create_index("datasets_by_name", "datasets", ["project", "name"], unique=False)
    op.create_table(
        "dead_letters",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("dead_letter_id", sa.Text(), nullable=False),
        sa.Column("at_ms", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.Column("value", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("dead_letters_by_id", "dead_letters", ["dead_letter_id"], unique=True)
    op.create_index("dead_letters_by_time", "dead_letters", ["at_ms", "id"], unique=False)
    op.create_table(
        "deliveries",
        sa.Column("event_pk", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("receiver", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("url", sa.Text(), nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_ms", sa.BigInteger(), nullable=True),
        sa.Column("claimed_until_ms", sa.BigInteger(), nullable=False),
        sa.Column("attempted_ms", sa.BigInteger(), nullable=True),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("event_pk", "receiver"),
    )
    op.create_index(
        "deliveries_by_lane", "deliveries", ["lane", "receiver", "event_pk"], unique=False
    )
    op.create_index(
        "deliveries_due",
        "deliveries",
        ["due_ms"],
        unique=False,
        sqlite_where=sa.text("due_ms IS NOT NULL"),
        postgresql_where=sa.text("due_ms IS NOT NULL"),
    )
    op.create_table(
        "evaluator",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("turn", sa.BigInteger(), nullable=False),
        sa.Column("process_id", sa.Text(), nullable=False),
        sa.Column("evaluated_ms", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "experiments",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("experiment_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("dataset_pk", sa.BigInteger(), nullable=True),
        sa.Column("created_ms", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("experiments_by_id", "experiments", ["project", "experiment_id"], unique=True)
    op.create_index("experiments_by_name", "experiments", ["project", "name"], unique=False)
    op.create_index(
        "experiments_by_time", "experiments", ["project", "created_ms", "id"], unique=False
    )
    op.create_table(
        "feedback",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("feedback_id", sa.Text(), nullable=False),
        sa.Column("trace_id", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("timestamp_ms", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("feedback_by_id", "feedback", ["project", "feedback_id"], unique=True)
    op.create_index("feedback_by_time", "feedback", ["project", "timestamp_ms", "id"], unique=False)
    op.create_index("feedback_by_trace", "feedback", ["project", "trace_id"], unique=False)
    op.create_table(
        "judge_jobs",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("trace_pk", sa.BigInteger(), nullable=False),
        sa.Column("scorer_id", sa.Text(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("requested_ms", sa.BigInteger(), nullable=False),
        sa.Column("due_ms", sa.BigInteger(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=True),
        sa.Column("deferred", sa.Boolean(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("timeouts", sa.Integer(), nullable=False),
        sa.Column("timed_out_ms", sa.BigInteger(), nullable=True),
        sa.Column("request", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("judge_jobs_by_age", "judge_jobs", ["requested_ms"], unique=False)
    op.create_index("judge_jobs_by_due_time", "judge_jobs", ["deferred", "due_ms"], unique=False)
    op.create_index("judge_jobs_by_run", "judge_jobs", ["trace_pk", "scorer_id"], unique=True)
    op.create_table(
        "judge_spend",
        sa.Column("project", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("day", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("calls", sa.BigInteger(), nullable=False),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.Column("usd", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("project", "day"),
    )
    op.create_table(
        "log",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("topic", sa.Text(), nullable=False),
        sa.Column("appended_ms", sa.BigInteger(), nullable=False),
        sa.Column("record_count", sa.Integer(), nullable=False),
        sa.Column("records", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("log_by_topic", "log", ["topic", "id"], unique=False)
    op.create_table(
        "monitor_states",
        sa.Column("project", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("monitor_id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("project", "monitor_id"),
    )
    op.create_table(
        "outside_scores",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("score_id", sa.Text(), nullable=False),
        sa.Column("trace_id", sa.Text(), nullable=True),
        sa.Column("experiment_id", sa.Text(), nullable=True),
        sa.Column("session_id", sa.Text(), nullable=True),
        sa.Column("scorer_id", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("failing", sa.Boolean(), nullable=False),
        sa.Column("timestamp_ms", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "outside_scores_by_experiment", "outside_scores", ["project", "experiment_id"], unique=False
    )
    op.create_index("outside_scores_by_id", "outside_scores", ["project", "score_id"], unique=True)
    op.create_index(
        "outside_scores_by_time", "outside_scores", ["project", "timestamp_ms", "id"], unique=False
    )
    op.create_index(
        "outside_scores_by_trace", "outside_scores", ["project", "trace_id"], unique=False
    )
    op.create_table(
        "progress",
        sa.Column("stage", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("partition", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("clock_ms", sa.BigInteger(), nullable=False),
        sa.Column("lag", sa.BigInteger(), nullable=False),
        sa.Column("noted_ms", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("stage", "partition"),
    )
    op.create_table(
        "quotas",
        sa.Column("project", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("minute", sa.BigInteger(), nullable=False),
        sa.Column("used", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("project"),
    )
    op.create_table(
        "remembered_cases",
        sa.Column("experiment_pk", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("item_id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("case_pk", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("experiment_pk", "item_id"),
        sqlite_with_rowid=False,
    )
    op.create_index("remembered_cases_by_case", "remembered_cases", ["case_pk"], unique=False)
    op.create_table(
        "rulebooks",
        sa.Column("version", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("text", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("version"),
    )
    op.create_table(
        "runs",
        sa.Column(
            "trace_pk",
            sa.BigInteger().with_variant(sa.Integer(), "sqlite"),
            autoincrement=False,
            nullable=False,
        ),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("started_ms", sa.BigInteger(), nullable=False),
        sa.Column("closed_ms", sa.BigInteger(), nullable=False),
        sa.Column("is_agent_run", sa.Boolean(), nullable=False),
        sa.Column("failing", sa.Boolean(), nullable=False),
        sa.Column("service", sa.Text(), nullable=True),
        sa.Column("environment", sa.Text(), nullable=True),
        sa.Column("release", sa.Text(), nullable=True),
        sa.Column("session_id", sa.Text(), nullable=True),
        sa.Column("experiment_id", sa.Text(), nullable=True),
        sa.Column("ledger", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("trace_pk"),
    )
    op.create_index("runs_by_close", "runs", ["project", "closed_ms"], unique=False)
    op.create_index(
        "runs_by_experiment_id",
        "runs",
        ["project", "experiment_id", "is_agent_run", "started_ms", "trace_pk"],
        unique=False,
        sqlite_where=sa.text("experiment_id IS NOT NULL"),
        postgresql_where=sa.text("experiment_id IS NOT NULL"),
    )
    op.create_index(
        "runs_by_release",
        "runs",
        ["project", "release", "is_agent_run", "started_ms", "trace_pk"],
        unique=False,
        sqlite_where=sa.text("release IS NOT NULL"),
        postgresql_where=sa.text("release IS NOT NULL"),
    )
    op.create_index(
        "runs_by_service",
        "runs",
        ["project", "service", "is_agent_run", "started_ms", "trace_pk"],
        unique=False,
        sqlite_where=sa.text("service IS NOT NULL"),
        postgresql_where=sa.text("service IS NOT NULL"),
    )
    op.create_index(
        "runs_by_session_id",
        "runs",
        ["project", "session_id", "is_agent_run", "started_ms", "trace_pk"],
        unique=False,
        sqlite_where=sa.text("session_id IS NOT NULL"),
        postgresql_where=sa.text("session_id IS NOT NULL"),
    )
    op.create_index(
        "runs_by_start", "runs", ["project", "is_agent_run", "started_ms", "trace_pk"], unique=False
    )
    op.create_index(
        "runs_failing",
        "runs",
        ["project", "is_agent_run", "started_ms", "trace_pk"],
        unique=False,
        sqlite_where=sa.text("failing"),
        postgresql_where=sa.text("failing"),
    )
    op.create_table(
        "scores",
        sa.Column("trace_pk", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("scorer_id", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("timestamp_ms", sa.BigInteger(), nullable=False),
        sa.Column("failing_started_ms", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("trace_pk", "position"),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "scores_by_scorer",
        "scores",
        ["project", "scorer_id", "timestamp_ms", "trace_pk", "position"],
        unique=False,
    )
    op.create_index(
        "scores_failing",
        "scores",
        ["project", "scorer_id", "failing_started_ms", "trace_pk"],
        unique=False,
        sqlite_where=sa.text("failing_started_ms IS NOT NULL"),
        postgresql_where=sa.text("failing_started_ms IS NOT NULL"),
    )
    op.create_table(
        "summaries",
        sa.Column(
            "trace_pk",
            sa.BigInteger().with_variant(sa.Integer(), "sqlite"),
            autoincrement=False,
            nullable=False,
        ),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("trace_pk"),
    )
    op.create_table(
        "traces",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("trace_id", sa.Text(), nullable=False),
        sa.Column("partition", sa.Integer(), nullable=False),
        sa.Column("top", sa.Integer(), nullable=False),
        sa.Column("collected", sa.Boolean(), nullable=False),
        sa.Column("items", sa.BigInteger(), nullable=False),
        sa.Column("size_bytes", sa.BigInteger(), nullable=False),
        sa.Column("last_arrival_ms", sa.BigInteger(), nullable=False),
        sa.Column("due_ms", sa.BigInteger(), nullable=True),
        sa.Column("closed_ms", sa.BigInteger(), nullable=True),
        sa.Column("rules_version", sa.Text(), nullable=True),
        sa.Column("scored_revision", sa.BigInteger(), nullable=False),
        sa.Column("recorded", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("traces_by_trace_id", "traces", ["project", "trace_id"], unique=True)
    op.create_index(
        "traces_due",
        "traces",
        ["partition", "due_ms"],
        unique=False,
        sqlite_where=sa.text("due_ms IS NOT NULL"),
        postgresql_where=sa.text("due_ms IS NOT NULL"),
    )
    op.create_index(
        "traces_unrecorded",
        "traces",
        ["project", "last_arrival_ms"],
        unique=False,
        sqlite_where=sa.text("NOT recorded"),
        postgresql_where=sa.text("NOT recorded"),
    )
    op.create_table(
        "verdicts",
        sa.Column("digest", sa.LargeBinary(), autoincrement=False, nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("trace_pk", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_index("verdicts_by_run", "verdicts", ["trace_pk"], unique=False)
    op.execute("INSERT INTO evaluator (id, turn, process_id, evaluated_ms) VALUES (1, 0, '', 0)")
