"""Export a run in the Agent Trajectory Interchange Format (ATIF), version 1.7."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from workbench import __version__
from workbench.history.exporters.export_data import ExportData, get_thinking_text
from workbench.history.labels import format_note
from workbench.runs.events import MAIN, Compacted, StepFinished
from workbench.runs.rows import Call, Message, Note, Step
from workbench.runs.state import UsageTotals
from workbench.runs.types import Json


def export_atif(export_data: ExportData) -> bytes:
    """Return `export_data` as an ATIF trajectory in indented JSON, with a nested trajectory per subagent."""
    trajectory = _build_trajectory(export_data, MAIN) | _omit_empty_fields(notes=export_data.notice)
    return msgspec.json.format(msgspec.json.encode(trajectory)) + b"\n"


def _build_trajectory(export_data: ExportData, agent_id: str) -> Json:
    rows, configuration = export_data.rows_by_agent[agent_id], export_data.get_configuration(agent_id)
    steps = [_build_step(export_data, row) for row in rows if not isinstance(row, Call)]
    if configuration.system or not steps:  # a trajectory needs at least one step
        steps.insert(0, {"source": "system", "message": configuration.system})
    subagent_ids = [row.id for row in rows if isinstance(row, Call) and row.id in export_data.rows_by_agent]
    totals = _compute_usage_totals(export_data, agent_id)
    token_counts = {
        "total_prompt_tokens": totals.usage.prompt,
        "total_completion_tokens": totals.usage.output,
        "total_cached_tokens": totals.usage.cache_read,
    }
    return _omit_empty_fields(
        schema_version="ATIF-v1.7",
        session_id=export_data.run_id,
        trajectory_id=_format_trajectory_id(export_data, agent_id),
        agent=_omit_empty_fields(
            name="workbench",
            version=__version__,
            model_name=next((row.started.model for row in rows if isinstance(row, Step)), None),
            tool_definitions=[_build_tool_definition(definition) for definition in configuration.tools],
        ),
        steps=[{"step_id": step_number, **step} for step_number, step in enumerate(steps, 1)],
        final_metrics=_omit_empty_fields(
            **(token_counts if totals.usage.total else {}),  # imports may have no token counts
            total_cost_usd=None if totals.has_unknown_cost else totals.cost,
            total_steps=len(steps),
        ),
        subagent_trajectories=[_build_trajectory(export_data, call_id) for call_id in subagent_ids],
    )


def _format_trajectory_id(export_data: ExportData, agent_id: str) -> str:
    return f"{export_data.run_id}-{agent_id}" if agent_id else export_data.run_id


def _compute_usage_totals(export_data: ExportData, agent_id: str) -> UsageTotals:
    """Return the usage totals of `agent_id`. For MAIN they include subagents, like the displayed run cost."""
    if agent_id == MAIN:
        return export_data.state.metrics.run_totals
    totals = UsageTotals()
    for row in export_data.rows_by_agent[agent_id]:
        if isinstance(row, Step) and row.finished:
            totals = totals.add_step(row.finished)
    return totals


def _build_tool_definition(definition: Json) -> Json:
    function = _omit_empty_fields(
        name=definition.get("name"),
        description=definition.get("description"),
        parameters=definition.get("input_schema"),
    )
    return {"type": "function", "function": function}


def _build_step(export_data: ExportData, row: Message | Step | Note) -> Json:
    timestamp = None if row.time is None else datetime.fromtimestamp(row.time, UTC).isoformat()
    step = _omit_empty_fields(timestamp=timestamp)
    match row:
        case Message(sent=sent):
            extra = _omit_empty_fields(attachments=[attachment.name for attachment in sent.attachments])
            return step | {"source": "user", "message": sent.text} | _omit_empty_fields(extra=extra)
        case Note(event=Compacted(summary=summary)):
            return step | {
                "source": "system",
                "message": format_note(row),
                "observation": {"results": [{"content": summary}]},
                "extra": {"context_management": {"type": "compaction", "boundary": "replace"}},
            }
        case Note():
            return step | {"source": "system", "message": format_note(row)}
    return step | {"source": "agent", "message": row.text} | _build_response_fields(export_data, row)


def _build_response_fields(export_data: ExportData, step: Step) -> Json:
    calls, finish_event = export_data.get_step_calls(step), step.finished or StepFinished([])
    usage = finish_event.usage
    metrics = _omit_empty_fields(
        prompt_tokens=usage.prompt,
        completion_tokens=usage.output,
        cached_tokens=usage.cache_read,
        cost_usd=finish_event.cost,
        extra={"cache_creation_input_tokens": usage.cache_write},
    )
    return _omit_empty_fields(
        model_name=step.started.model,
        reasoning_content=get_thinking_text(step),
        tool_calls=[
            {"tool_call_id": call.id, "function_name": call.name, "arguments": call.arguments}
            for call in calls
        ],
        observation=_omit_empty_fields(
            results=[_build_call_result(export_data, call) for call in calls if call.finished]
        ),
        metrics=metrics if usage.total else None,
        llm_call_count=1,
        extra=_omit_empty_fields(stop_reason=finish_event.stop_reason, failure=finish_event.failure),
    )


def _build_call_result(export_data: ExportData, call: Call) -> Json:
    assert call.finished
    seconds_by_kind = {"waiting": 0.0, "running": 0.0}
    for span in call.spans:
        seconds_by_kind[span.kind] += (span.end or span.start) - span.start
    verdict_fields = call.verdict and _omit_empty_fields(
        decision=call.verdict.decision, by=call.verdict.by, feedback=call.verdict.feedback
    )
    subagent_reference = {"trajectory_id": _format_trajectory_id(export_data, call.id)}
    return _omit_empty_fields(
        source_call_id=call.id,
        content=call.finished.text,
        subagent_trajectory_ref=[subagent_reference] if call.id in export_data.rows_by_agent else None,
        extra=_omit_empty_fields(
            outcome=call.finished.outcome,
            verdict=verdict_fields,
            changed_files=[change.path for change in call.finished.changes],
            **{f"{kind}_seconds": round(seconds, 4) for kind, seconds in seconds_by_kind.items() if seconds},
        ),
    )


def _omit_empty_fields(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}
