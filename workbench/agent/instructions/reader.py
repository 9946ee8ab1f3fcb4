"""Read instruction files. No verdict is requested, so only files that need no approval are read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from workbench.common.errors import WorkbenchError
from workbench.documents.text import REPLACEMENT_CHARACTER, DecodedText, normalize_text
from workbench.runs.file_versions import read_regular_file
from workbench.security.masking import mask_text
from workbench.workspace.paths import Workspace

MAX_FILE_BYTES = 1_000_000


@dataclass
class InstructionReader:
    """Reads text files in `workspace`, and collects `notices` about those that it cannot load."""

    workspace: Workspace
    can_read: Callable[[str], bool]
    notices: list[str] = field(default_factory=list)

    def find_paths(self, directory: str, file_name: str) -> list[str]:
        """Return the paths in `directory` whose last component is `file_name`, ignoring case."""
        return [
            path for path in self.list_children(directory) if Path(path).name.lower() == file_name.lower()
        ]

    def list_children(self, directory: str) -> list[str]:
        """Return the sorted workspace-relative paths in `directory`, or [] if it cannot be listed."""
        try:
            children = (self.workspace.root / directory).iterdir()
            return sorted(Path(directory, child.name).as_posix() for child in children)
        except OSError:
            return []

    def read_file(self, path: str) -> str | None:
        """Return the text of `path` with keys masked, or add a notice and return None if it is skipped."""
        try:
            return self._load_text(path)
        except (WorkbenchError, OSError) as error:
            self.record_skipped_file(path, str(error))
            return None

    def record_skipped_file(self, path: str, reason: str) -> None:
        """Add a notice that `path` was skipped. `reason` is a complete sentence."""
        self.notices.append(f"{path} was not added to the instructions. {reason}")

    def _load_text(self, path: str) -> str:
        relative_path = self.workspace.resolve_path(path)
        cautions = self.workspace.get_cautions(relative_path, is_write=False, requested_path=path)
        if "outside" in cautions:
            raise WorkbenchError("The path resolves outside the workspace.")
        if "secret" in cautions:
            raise WorkbenchError("Files of this kind usually contain secrets.")
        if not self.can_read(relative_path):
            raise WorkbenchError("A deny or ask rule covers reading the file.")
        if (absolute_path := self.workspace.to_absolute_path(relative_path)).stat().st_size > MAX_FILE_BYTES:
            raise WorkbenchError(f"The file is larger than {MAX_FILE_BYTES // 10**6} MB.")
        if (decoded_text := DecodedText.from_bytes(read_regular_file(absolute_path))) is None:
            raise WorkbenchError("The file is binary, or UTF-16 without a byte order mark.")
        content = normalize_text(decoded_text.content)
        if content.count(REPLACEMENT_CHARACTER) > decoded_text.content.count(REPLACEMENT_CHARACTER):
            self.notices.append(f"{path} is not UTF-8, so the model cannot read some of its characters.")
        return mask_text(content).strip()
