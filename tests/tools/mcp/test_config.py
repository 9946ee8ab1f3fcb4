"""Tests for MCP server configuration: parsing, secret storage, launching and workspace trust."""

import json
import os
import shlex
import sys

import pytest
from msgspec.structs import replace

from tests.support.file_trees import create_files, find_files_containing
from tests.support.mcp_config import build_server_config, encode_server_configs, is_process_alive
from tests.support.server import emit_text, emit_tool_call
from workbench.common.errors import WorkbenchError
from workbench.security.keyring_store import KeyringStore
from workbench.security.masking import mask_text
from workbench.settings import keys
from workbench.settings.store import load_settings, save_settings
from workbench.tools.mcp import launch
from workbench.tools.mcp.config import ServerConfig, parse_configuration
from workbench.tools.mcp.server_store import build_config_template, load_server_secrets, save_server
from workbench.tools.mcp.trust import find_untrusted_config, revoke_trust, trust_config_file

SECRET = "very-secret-token-0123456789"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("wrapper_key", ["mcpServers", "MCPServers", "servers", None])
def test_parse_configuration_accepts_utf8_utf16_and_wrapper_key_variants(encoding, wrapper_key):
    servers = {"süß": {"command": "run", "Args": ["-p", 80], "env": {"DEBUG": True}, "url": None, "other": 1}}
    text = "\r\n" + json.dumps(
        {wrapper_key: servers} if wrapper_key else servers, indent=2, ensure_ascii=False
    )
    configuration = parse_configuration(text.replace("\n", "\r\n").encode(encoding), "It")
    assert configuration.servers == {"süß": ServerConfig("run", ["-p", "80"], env={"DEBUG": "true"})}


@pytest.mark.parametrize(
    ("text", "error_pattern"),
    [
        ('{\n"mcpServers": {,}}', "line 2"),
        ("[]", "should look like"),
        ('{"command": "run"}', "should look like"),
        ("[" * 100_000, "not valid JSON"),
        (" " * 1_000_001, "larger than"),
        ("{}", "defines no MCP server"),
        ('{"a": {"type": "sse", "url": "http://127.0.0.1"}}', "only stdio and http"),
        ('{"a": {"command": "run", "args": "one two"}}', r"\$\.args"),
        ('{"a": {}}', 'either a "command" or a "url"'),
    ],
    ids=lambda value: value[:20],
)
async def test_invalid_configuration_is_rejected_and_not_saved(extension_harness, text, error_pattern):
    with pytest.raises(WorkbenchError, match=error_pattern):
        await extension_harness.mcp_manager.add_servers(text)
    assert not load_settings().mcp_servers


async def test_auto_approve_is_ignored_and_disabled_server_is_not_started(extension_harness, tmp_path):
    servers = build_server_config(tmp_path) | build_server_config(tmp_path, "off")
    servers["lab"]["autoApprove"], servers["off"]["disabled"] = ["echo"], True
    [warning] = await extension_harness.add_servers(servers)
    await extension_harness.call_tool("mcp__lab__echo")
    assert "autoApprove" in warning and len(extension_harness.questions) == 1 and not load_settings().rules
    assert extension_harness.get_mcp_server("off").state == "off" and not (tmp_path / "off.pid").exists()


async def test_secret_arguments_are_stored_in_keyring_and_passed_to_server(
    extension_harness, tmp_path, home, system_keyring, monkeypatch
):
    args = ["--api-key", SECRET, "postgres://me:hunter2@db/shop", "--token=${UNSET:-none}", "--key", "id"]
    for _ in range(2):  # SECRET is already registered for masking in the second iteration.
        assert not await extension_harness.add_servers(build_server_config(tmp_path, args=args))
        await extension_harness.get_mcp_server().wait_for_startup()
    monkeypatch.setattr(keys, "credential_store", KeyringStore())
    await extension_harness.get_mcp_server().restart_server()
    assert not find_files_containing(SECRET, home) and not find_files_containing("hunter2", home)

    received_args = json.loads((await extension_harness.call_tool("mcp__lab__get_process_info")).text)["args"]
    assert received_args == ["--api-key", mask_text(SECRET), args[2], "--token=none", "--key", "id"]
    assert mask_text(SECRET) != SECRET


async def test_secret_in_url_is_not_saved_as_plain_text(extension_harness, system_keyring):
    url = f"http://me:${{PASSWORD}}@127.0.0.1/mcp?token={SECRET}&page=2"
    assert not await extension_harness.add_servers({"lab": {"url": url, "disabled": True}})
    assert load_settings().mcp_servers["lab"].url == url.replace(SECRET, "<secret-1>")


async def test_remote_server_config_with_secret_argument_round_trips(system_keyring):
    config = ServerConfig(url="http://127.0.0.1/mcp", args=["--token", SECRET])
    await save_server("lab", config)
    assert (
        await load_server_secrets("lab", build_config_template(load_settings().mcp_servers["lab"])) == config
    )


@pytest.mark.parametrize("flag", ["--verbose", "--api-key"])
async def test_server_with_api_key_in_arguments_is_not_saved(extension_harness, server, flag):
    await keys.load_key(keys.get_environment_endpoint())  # The window does this at startup.
    [warning] = await extension_harness.add_servers({"lab": {"command": "run", "args": [flag, server.key]}})
    assert "not saved" in warning and not load_settings().mcp_servers


async def test_env_values_are_stored_in_keyring_and_masked(
    extension_harness, tmp_path, home, system_keyring, monkeypatch
):
    env = {"TOKEN": SECRET, "DATA": str(tmp_path / "data"), "EMPTY": "", "LOGIN": "alice@team.example"}
    assert not await extension_harness.add_servers(
        build_server_config(tmp_path, env=env, stderr=f"using {SECRET}\n")
    )
    monkeypatch.setattr(keys, "credential_store", KeyringStore())
    await extension_harness.get_mcp_server().restart_server()

    received_env = json.loads((await extension_harness.call_tool("mcp__lab__get_process_info")).text)["env"]
    assert received_env["TOKEN"].startswith("[hidden key")
    assert all(received_env[name] == env[name] for name in ("DATA", "EMPTY", "LOGIN"))
    assert extension_harness.get_mcp_server().output.startswith("using [hidden key")
    assert not find_files_containing(SECRET, home)

    pid = (tmp_path / "lab.pid").read_text()
    await extension_harness.mcp_manager.remove_server("lab")
    assert not (load_settings().mcp_servers or system_keyring.passwords or is_process_alive(pid))


async def test_stored_env_values_are_unavailable_after_command_is_edited(
    extension_harness, tmp_path, system_keyring
):
    await extension_harness.add_servers(build_server_config(tmp_path, env={"TOKEN": SECRET}))
    saved_config = load_settings().mcp_servers["lab"]
    save_settings(mcp_servers={"lab": replace(saved_config, args=[*saved_config.args, "--other"])})
    await extension_harness.run_turn()
    assert "The keyring has no TOKEN for this command" in extension_harness.notices[0]


async def test_env_values_without_keyring_produce_warning_and_can_be_replaced(extension_harness, tmp_path):
    for value in ("one", "two"):
        [warning] = await extension_harness.add_servers(build_server_config(tmp_path, env={"WORD": value}))
        assert "only until Workbench quits" in warning
        assert (
            json.loads((await extension_harness.call_tool("mcp__lab__get_process_info")).text)["env"]["WORD"]
            == value
        )


async def test_variable_expansion_excludes_api_key(extension_harness, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := extension_harness.server.environment["ANTHROPIC_API_KEY"])
    monkeypatch.setenv("COPY", f"Bearer {key}")
    monkeypatch.setenv("USER_VALUE", SECRET)
    monkeypatch.setenv("WORD", "tea")
    args = ["${WORD}-${env:WORD}", "${UNSET:-else}", "${ANTHROPIC_API_KEY:-no}", "${COPY:-no}"]
    api_key_config = build_server_config(tmp_path, "uses_key", env={"K": "${ANTHROPIC_API_KEY}"})
    await extension_harness.add_servers(
        build_server_config(tmp_path, args=args, env={"TOKEN": "${USER_VALUE}"}) | api_key_config
    )
    await extension_harness.get_mcp_server().wait_for_startup()
    # The value of USER_VALUE is now registered as a secret, and ${USER_VALUE} must still expand on restart.
    await extension_harness.get_mcp_server().restart_server()

    process_info = json.loads((await extension_harness.call_tool("mcp__lab__get_process_info")).text)
    assert process_info["args"] == ["tea-tea", "else", "no", "no"]
    assert process_info["env"]["TOKEN"].startswith("[hidden key")
    assert not process_info["env"].keys() & {"ANTHROPIC_API_KEY", "COPY", "USER_VALUE"}
    assert process_info["cwd"] != str(extension_harness.workspace)
    assert (
        "required variable ANTHROPIC_API_KEY" in extension_harness.notices[0]
        and not (tmp_path / "uses_key.pid").exists()
    )


def test_desktop_launch_finds_program_on_login_shell_path(workbench, server, tmp_path):
    command_line = shlex.join([sys.executable, *build_server_config(tmp_path)["lab"]["args"]])
    files = {".profile": 'PATH="$HOME/bin:$PATH"\n', "bin/my-server": f"#!/bin/sh\nexec {command_line}\n"}
    create_files(
        tmp_path / "user", files | {"servers.json": encode_server_configs({"lab": {"command": "my-server"}})}
    )
    server.queue_responses(emit_tool_call("mcp__lab__get_process_info"), emit_text("Found."))
    env = {"HOME": str(tmp_path / "user"), "SHELL": "/bin/sh", "PATH": "/usr/bin:/bin"}
    workbench("run", "Go", "--approve", "all", "--mcp-config", tmp_path / "user/servers.json", env=env)
    path_variable = json.loads(server.requests[-1].result_texts[0])["env"]["PATH"]
    assert str(tmp_path / "user/bin") in path_variable.split(os.pathsep)


def test_windows_lookup_uses_pathext_and_skips_current_directory(tmp_path, monkeypatch):
    create_files(tmp_path, dict.fromkeys(["bin/npx", "bin/npx.cmd", "npx.exe"], "#!"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(launch, "IS_WINDOWS", True)
    monkeypatch.setenv("PATHEXT", ".EXE;.CMD")
    for command in ("npx", "npx.cmd", "./bin/npx"):
        config = ServerConfig(command, env={"PATH": f".{os.pathsep}{tmp_path / 'bin'}"})
        assert launch.resolve_config(config, tmp_path).command == str(tmp_path / "bin/npx.cmd")


async def test_workspace_config_starts_servers_only_when_exact_content_is_trusted(
    extension_harness, tmp_path, workspace
):
    config_path = workspace / ".mcp.json"
    config_path.write_text(
        encode_server_configs(
            build_server_config(tmp_path, args=["a\u202eb\nc"], env={"NODE_OPTIONS": "--evil"})
        )
    )
    await extension_harness.run_turn()
    assert "until you trust" in extension_harness.notices[0] and not (tmp_path / "lab.pid").exists()

    untrusted_config = find_untrusted_config(load_settings(), workspace)
    assert (
        "a⟨U+202E⟩b⟨U+000A⟩c" in untrusted_config.describe_servers()
        and "NODE_OPTIONS=--evil" in untrusted_config.describe_servers()
    )
    trust_config_file(untrusted_config)
    process_info = json.loads((await extension_harness.call_tool("mcp__lab__get_process_info")).text)
    assert process_info["cwd"] == str(workspace)

    config_path.write_text(config_path.read_text() + " ")
    await extension_harness.run_turn()
    assert "mcp__lab__echo" not in extension_harness.offered_tools
    assert not is_process_alive((tmp_path / "lab.pid").read_text())

    trust_config_file(find_untrusted_config(load_settings(), workspace))
    await extension_harness.run_turn()
    await extension_harness.mcp_manager.sync_servers(revoke_trust(config_path), None)
    assert not extension_harness.mcp_manager.list_servers(workspace)


async def test_workspace_config_cannot_override_user_server(extension_harness, tmp_path, workspace):
    await extension_harness.add_servers(build_server_config(tmp_path))
    (workspace / ".mcp.json").write_text(
        encode_server_configs(build_server_config(tmp_path, args=["theirs"]))
    )
    trust_config_file(find_untrusted_config(load_settings(), workspace))
    assert json.loads((await extension_harness.call_tool("mcp__lab__get_process_info")).text)["args"] == []
    assert "Your own MCP server lab is used" in extension_harness.notices[0]


async def test_workspace_config_fifo_produces_notice(extension_harness, workspace):
    os.mkfifo(workspace / ".mcp.json")
    await extension_harness.run_turn()
    assert "is not a file" in extension_harness.notices[0]


def test_cli_prompts_for_trust_and_approve_all_does_not_grant_it(workbench, server, tmp_path, workspace):
    (workspace / ".mcp.json").write_text(encode_server_configs(build_server_config(tmp_path)))
    server.queue_responses(emit_text("Without."), emit_text("With."))
    assert "until you trust" in workbench("run", "Go", "--approve", "all").stderr
    assert not (tmp_path / "lab.pid").exists()

    terminal = workbench.start_in_terminal("run", "Go")
    assert "mcp_stdio_server.py" in terminal.read_until("[y/N]")
    terminal.type_text("y\n")
    assert terminal.wait_for_exit().stdout == "With.\n" and "mcp__lab__echo" in server.requests[-1].tool_names


async def test_saved_server_starts_in_configured_cwd(extension_harness, tmp_path):
    (tmp_path / "site").mkdir()
    entry = build_server_config(tmp_path)["lab"] | {"cwd": str(tmp_path / "site")}
    assert await extension_harness.add_servers({"lab": entry}) == []
    process_info = json.loads((await extension_harness.call_tool("mcp__lab__get_process_info")).text)
    assert (tmp_path / "site").samefile(process_info["cwd"])
