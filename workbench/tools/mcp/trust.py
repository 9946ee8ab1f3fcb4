"""Trust in a workspace's .mcp.json, whose servers start only once the user trusts its exact content."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from workbench.common.formatting import escape_control_characters
from workbench.runs.blob_store import compute_digest
from workbench.security.masking import mask_text
from workbench.settings.schema import Settings
from workbench.settings.store import update_settings
from workbench.tools.mcp.config import McpConfiguration, ServerConfig, parse_configuration, read_config_file

MCP_CONFIG_FILE_NAME = ".mcp.json"
TRUST_WARNING_MESSAGE = (
    "These servers run with your permissions, outside the sandbox, and get the variables that they name. "
    "Trust them only if you trust this folder. If the file changes, you are asked again."
)


@dataclass(frozen=True)
class WorkspaceConfigFile:
    """A workspace's .mcp.json as it was when read."""

    path: Path
    digest: str  # of the same bytes that `configuration` was parsed from
    configuration: McpConfiguration

    def is_trusted(self, settings: Settings) -> bool:
        """Return whether `settings` records trust for this path and digest."""
        return settings.trusted_mcp_files.get(str(self.path)) == self.digest

    @property
    def has_enabled_servers(self) -> bool:
        """Whether the file configures at least one server that is not disabled."""
        return any(not server.disabled for server in self.configuration.servers.values())

    def describe_servers(self) -> str:
        """Describe every enabled server in full, with secrets masked and control characters escaped."""
        named_configs = self.configuration.servers.items()
        return mask_text(
            "\n\n".join(
                _describe_server(name, config) for name, config in named_configs if not config.disabled
            )
        )


def load_workspace_config(workspace: Path) -> WorkspaceConfigFile | None:
    """Return the .mcp.json of `workspace`, or None if there is none.

    Blocks. Raises WorkbenchError if the file is unreadable or invalid.
    """
    path = workspace / MCP_CONFIG_FILE_NAME
    if not path.exists():
        return None
    content = read_config_file(path)
    return WorkspaceConfigFile(path, compute_digest(content), parse_configuration(content, str(path)))


def find_untrusted_config(settings: Settings, workspace: Path) -> WorkspaceConfigFile | None:
    """Return the .mcp.json of `workspace` if it has enabled servers and is not trusted. Blocks."""
    config_file = load_workspace_config(workspace)
    return (
        config_file
        if config_file and config_file.has_enabled_servers and not config_file.is_trusted(settings)
        else None
    )


def trust_config_file(config_file: WorkspaceConfigFile) -> Settings:
    """Record the path and digest of `config_file` as trusted, and return the updated settings. Blocks."""
    entry = {str(config_file.path): config_file.digest}
    return update_settings(
        lambda settings: replace(settings, trusted_mcp_files=settings.trusted_mcp_files | entry)
    )


def revoke_trust(path: Path | str) -> Settings:
    """Remove `path` from `trusted_mcp_files` and return the updated settings. Blocks."""

    def remove_trust_entry(settings: Settings) -> Settings:
        remaining_files = {
            trusted_path: digest
            for trusted_path, digest in settings.trusted_mcp_files.items()
            if trusted_path != str(path)
        }
        return replace(settings, trusted_mcp_files=remaining_files)

    return update_settings(remove_trust_entry)


def _describe_server(server_name: str, config: ServerConfig) -> str:
    lines = [f"{'connects to' if config.url else 'runs'} {config.target}"]
    lines += [f"in {config.cwd}"] if config.cwd else []
    lines += [f"with {key}={value}" for key, value in config.env.items()]
    lines += [f"with {key}: {value}" for key, value in config.headers.items()]
    return "\n  ".join(
        escape_control_characters(line).replace("\n", "⟨U+000A⟩") for line in [server_name, *lines]
    )
