"""The `recall` and `remember` tools."""

import asyncio
import sqlite3
from contextlib import closing

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_count
from workbench.common.fts_query import build_stemmed_terms, normalize_for_index
from workbench.runs.file_versions import snapshot_path
from workbench.runs.types import Change, Proposal, Version
from workbench.tools.base import Tool, ToolArguments, ToolContext, ToolResult
from workbench.tools.memory.notes import encode_notes, get_notes_path, list_notes, normalize_note, parse_notes

MAX_RECALLED_NOTES = 20


class RecallArguments(ToolArguments, frozen=True):
    query: str


class RecallTool(Tool[RecallArguments]):
    """Searches the workspace's notes and past runs."""

    name = "recall"
    description = (
        "Search this workspace's saved notes and past runs with a question in plain words. Use it when "
        "earlier work, decisions or the user's preferences may matter."
    )
    arguments = RecallArguments
    read_only = True

    async def prepare(self, arguments: RecallArguments, context: ToolContext) -> Proposal:
        return Proposal("none", "Search notes and past runs?", fields={"Question": arguments.query})

    async def apply(self, arguments: RecallArguments, proposal: Proposal, context: ToolContext) -> ToolResult:
        return await asyncio.to_thread(_search_memory, arguments.query, context)


def _search_memory(query: str, context: ToolContext) -> ToolResult:
    workspace_root = context.workspace.root
    notes = list_notes(workspace_root)
    matching_notes = _rank_notes(notes, query)[:MAX_RECALLED_NOTES]
    # Keyword search misses synonyms that the model would recognise, so pad with the newest other notes.
    remaining_count = MAX_RECALLED_NOTES - len(matching_notes)
    other_notes = [note for note in reversed(notes) if note not in matching_notes][:remaining_count]
    run_summaries = context.summarize_past_runs(query, workspace_root)
    sections = {
        "Notes that match, best first": matching_notes,
        "Other notes": other_notes,
        "Past runs, best first": run_summaries,
    }
    text = "\n\n".join("\n- ".join([f"{title}:", *items]) for title, items in sections.items() if items)
    summary = f"{format_count(len(matching_notes), 'note')}, {format_count(len(run_summaries), 'run')}"
    return ToolResult(text or "There are no notes, and no past run matches.", summary)


def _rank_notes(notes: list[str], query: str) -> list[str]:
    """Return the notes that match any term of `query`, best match first and then newest first."""
    if not (terms := build_stemmed_terms(query)):
        return []
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE VIRTUAL TABLE notes USING fts5 (text)")
        connection.executemany(
            "INSERT INTO notes (rowid, text) VALUES (?, ?)", enumerate(map(normalize_for_index, notes))
        )
        cursor = connection.execute(
            "SELECT rowid FROM notes(?) ORDER BY rank, rowid DESC", [" OR ".join(terms)]
        )
        return [notes[index] for (index,) in cursor]


class RememberArguments(ToolArguments, frozen=True):
    note: str
    replaces: str = ""


class RememberTool(Tool[RememberArguments]):
    """Proposes a change to the notes file. `apply` is reached only if the note is already saved."""

    name = "remember"
    description = (
        "Save one lasting fact or preference for later runs in this workspace. It must make sense by itself. "
        "`replaces` is the exact text of a note that it makes obsolete."
    )
    arguments = RememberArguments

    async def prepare(self, arguments: RememberArguments, context: ToolContext) -> Proposal:
        return await asyncio.to_thread(_propose_note_change, arguments, context)

    async def apply(
        self, arguments: RememberArguments, proposal: Proposal, context: ToolContext
    ) -> ToolResult:
        return ToolResult("The note is already saved.", "already saved")


def _propose_note_change(arguments: RememberArguments, context: ToolContext) -> Proposal:
    workspace, blobs = context.workspace, context.blobs
    notes_path = workspace.resolve_path(str(get_notes_path(workspace.root)))
    before = snapshot_path(workspace.to_absolute_path(notes_path), blobs)
    notes = parse_notes(blobs.get_bytes(before.digest)) if before else []
    note = normalize_note(arguments.note)
    if arguments.replaces:
        if (old_note := normalize_note(arguments.replaces)) not in notes:
            raise WorkbenchError("No note has the text of `replaces`. Find it with recall.")
        data = encode_notes([note if existing_note == old_note else existing_note for existing_note in notes])
    elif note in notes:
        return Proposal("none")
    else:
        data = encode_notes([*notes, note])
    change = Change(notes_path, before, Version(blobs.put_bytes(data), len(data), 0o600))
    # Set "outside" even if the workspace contains the notes file, so that no mode approves the change
    # automatically and no rerun applies it.
    return Proposal(
        "change", "Remember this for later runs?", changes=[change], cautions=["outside"], summary="saved"
    )
