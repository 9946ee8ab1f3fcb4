"""Reconstruct the file changes of Claude Code's tools, if the transcript contains the full file text."""

from pathlib import PureWindowsPath
from typing import Any

from workbench.history.importers.transcript import TranscriptCall
from workbench.runs.blob_store import BlobStore
from workbench.runs.types import Change, Json, Version
from workbench.security.secret_files import is_secret_path

MAX_FILE_CHARS = 10_000_000  # repeated replacements can grow a text exponentially
_DEFAULT_FILE_MODE = 0o644  # transcripts do not record file modes


class EditParser:
    """Converts Write, Edit and MultiEdit calls to changes. Paths inside `workspace` become relative."""

    def __init__(self, blobs: BlobStore, workspace: str) -> None:
        self._blobs = blobs
        self._workspace = PureWindowsPath(workspace)  # accepts both path separators
        self._seen_paths: set[str] = set()

    def parse_changes(self, call: TranscriptCall, tool_use_result: Any) -> list[Change]:
        """Return the changes that `call` made, or an empty list if they cannot be reconstructed.

        `tool_use_result` is the `toolUseResult` field of the result's line. Calls must be passed in
        transcript order.
        """
        path = call.block["input"].get("file_path")
        if not isinstance(path, str) or call.is_error:
            return []
        if tool_use_result is None and path not in self._seen_paths:
            # Claude Code overwrites only files that it has read, so an unseen path is a new file.
            tool_use_result = {"type": "create"}
        self._seen_paths.add(path)
        if not (texts := _reconstruct_file_texts(call.block["name"], call.block["input"], tool_use_result)):
            return []
        old_version, new_version = map(self._store_version, texts)
        return [Change(self._get_relative_path(path), old_version, new_version, secret=is_secret_path(path))]

    def _store_version(self, text: str | None) -> Version | None:
        if text is None:
            return None
        data = text.encode()
        return Version(self._blobs.put_bytes(data), len(data), _DEFAULT_FILE_MODE)

    def _get_relative_path(self, path: str) -> str:
        parsed_path = PureWindowsPath(path)
        is_in_workspace = self._workspace in parsed_path.parents
        return parsed_path.relative_to(self._workspace).as_posix() if is_in_workspace else path


def _reconstruct_file_texts(
    tool_name: str, arguments: Json, tool_use_result: Any
) -> tuple[str | None, str] | None:
    """Return the file text before and after a call of `tool_name`, or None if it is unknown.

    `tool_use_result` takes precedence over `arguments`, because the user may have amended the call.
    """
    match tool_name, arguments, tool_use_result:
        case _, _, {"staged": True}:  # pending review, so the file was not written
            return None
        case "Write", {"content": str(content)}, {"type": "create"} | {"originalFile": str()}:
            written_content = tool_use_result.get("content")
            original_text = (
                None if tool_use_result.get("type") == "create" else tool_use_result["originalFile"]
            )
            return original_text, written_content if isinstance(written_content, str) else content
        case "Edit", _, {
            "originalFile": str(original_text),
            "oldString": old_string,
            "newString": new_string,
        }:
            replace_all = tool_use_result.get("replaceAll", arguments.get("replace_all"))
            return _apply_edits(
                original_text,
                [{"old_string": old_string, "new_string": new_string, "replace_all": replace_all}],
            )
        case "Edit", _, {"originalFile": None, "oldString": "", "newString": str(content)}:
            return None, content
        case "MultiEdit", _, {"originalFileContents": str(original_text), "edits": list(edits)}:
            return _apply_edits(original_text, edits)
    return None


def _apply_edits(original_text: str, edits: list[Any]) -> tuple[str, str] | None:
    """Return `original_text` and the result of applying `edits` to it.

    Returns None if an edit does not apply or could make the text exceed `MAX_FILE_CHARS`.
    """
    text = original_text
    for edit in edits:
        match edit:
            case {"old_string": str(old_string), "new_string": str(new_string)} if old_string in text and (
                old_string or not text
            ):
                replacement_count = text.count(old_string) if edit.get("replace_all") else 1
                if len(text) + replacement_count * len(new_string) > MAX_FILE_CHARS:
                    return None
                text = text.replace(old_string, new_string, replacement_count)
            case _:
                return None
    return original_text, text
