"""Parse the command line. On a usage error, the parsers print a message and exit with code 2."""

import math
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable
from pathlib import Path

from workbench import __version__

_USAGE_MESSAGE = """workbench [FOLDER | RUN_FILE]   open the window; a run file opens in replay
       workbench --demo                open it on a scripted demo, which needs no key
       workbench COMMAND ...           work in the terminal"""
_EPILOG_MESSAGE = """RUN is a run id, a unique prefix of one, or a run file.

exit codes: 0 done, 1 failed, 2 usage error, 3 stopped by a limit, 4 runs differ, 130 interrupted"""
_APPROVE_HELP_MESSAGE = (
    "what happens to a call that needs approval: ask shows it in the terminal, or rejects it if there "
    "is none (the default); none rejects it; edits accepts changes inside the workspace; all accepts it"
)


def has_subcommand(argv: list[str]) -> bool:
    """Return whether `argv` starts with a subcommand, a help flag or --version, so no window opens."""
    return bool(argv) and argv[0] in (*_COMMANDS, "-h", "--help", "--version")


def parse_window_arguments(argv: list[str]) -> tuple[Path | None, bool]:
    """Return the directory or run file in `argv` (None if absent), and whether `argv` contains --demo."""
    if not argv:
        return None, False
    parser = ArgumentParser(prog="workbench", usage=_USAGE_MESSAGE, allow_abbrev=False)
    exclusive_group = parser.add_mutually_exclusive_group()
    exclusive_group.add_argument("target", nargs="?", metavar="FOLDER | RUN_FILE", type=_parse_existing_path)
    exclusive_group.add_argument("--demo", action="store_true")
    arguments = parser.parse_args(argv)
    return arguments.target, arguments.demo


def parse_command_arguments(argv: list[str]) -> Namespace:
    """Parse `argv` as a subcommand. The `command` attribute of the result is the subcommand's name."""
    parser = ArgumentParser(
        prog="workbench",
        usage=_USAGE_MESSAGE,
        epilog=_EPILOG_MESSAGE,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"workbench {__version__}")
    subparsers = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", prog="workbench")
    for command_name, (help_text, add_arguments) in _COMMANDS.items():
        add_arguments(
            subparsers.add_parser(command_name, help=help_text, description=help_text, allow_abbrev=False)
        )
    return parser.parse_args(argv)


def _add_run_arguments(parser: ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("prompt", metavar="PROMPT", help="the task, or - to read it from standard input")
    add_argument(
        "--workspace",
        metavar="DIR",
        type=_parse_directory_path,
        help="the workspace folder (default: the current folder)",
    )
    add_argument(
        "--approve", choices=["ask", "none", "edits", "all"], default="ask", help=_APPROVE_HELP_MESSAGE
    )
    add_argument("--model", metavar="ID", help="the model (default: the one in the settings)")
    add_argument("--resume", metavar="RUN", help="continue this run, in its workspace and with its model")
    add_argument(
        "--leave-out", action="store_true", help="with --resume: continue without the item that was refused"
    )
    add_argument(
        "--max-steps", metavar="N", type=_parse_positive_integer, help="pause after this many model responses"
    )
    add_argument(
        "--max-tokens",
        metavar="N",
        type=_parse_positive_integer,
        help="pause once the turn has used this many tokens",
    )
    add_argument(
        "--max-cost", metavar="USD", type=_parse_dollar_amount, help="pause once the turn has cost this much"
    )
    add_argument(
        "--mcp-config", metavar="FILE", type=_parse_file_path, help="also start the MCP servers in this file"
    )
    add_argument(
        "--tools",
        metavar="FILE.py",
        type=_parse_file_path,
        action="append",
        default=[],
        help="add this file's tools",
    )
    add_argument("--json", action="store_true", help="print the events as JSON Lines instead of the answer")


def _add_list_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("query", metavar="QUERY", nargs="*", help="only runs that contain all these words")


def _add_run_reference_argument(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run id, a unique prefix of one, or a run file")


def _add_export_arguments(parser: ArgumentParser) -> None:
    _add_run_reference_argument(parser)
    parser.add_argument("--format", choices=["json", "markdown", "html", "atif", "otlp"], required=True)
    parser.add_argument(
        "--output", metavar="FILE", required=True, help="the output file, or - for standard output"
    )


def _add_import_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=_parse_path)


def _add_compare_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", nargs=2)


def _add_rerun_arguments(parser: ArgumentParser) -> None:
    _add_run_reference_argument(parser)
    parser.add_argument("--model", metavar="ID", help="use this model instead of the recorded one")
    parser.add_argument(
        "--system-file",
        metavar="FILE",
        type=_parse_file_path,
        help="use the system prompt in this UTF-8 file",
    )


def _add_key_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["set", "delete"], help="set reads the key from standard input")


_COMMANDS: dict[str, tuple[str, Callable[[ArgumentParser], None]]] = {
    "run": ("work on a task and print the answer", _add_run_arguments),
    "list": ("list or search the saved runs", _add_list_arguments),
    "replay": ("print a run's messages and calls", _add_run_reference_argument),
    "undo": ("revert all of a run's file changes, without asking", _add_run_reference_argument),
    "export": ("write a run as a document or a trace", _add_export_arguments),
    "import": (
        "save an export, a list of messages or a Claude Code transcript as a run",
        _add_import_arguments,
    ),
    "compare": ("show how two runs differ", _add_compare_arguments),
    "rerun": (
        "resend a run's prompts without side effects and compare the results",
        _add_rerun_arguments,
    ),
    "key": ("store or remove the endpoint's key in the keyring", _add_key_arguments),
    "doctor": ("check the installation and suggest fixes", lambda parser: None),
}


def _parse_path(text: str) -> Path:
    if not text:
        raise ArgumentTypeError("the path is empty")
    # Path.expanduser raises on "~unknown".
    return Path(os.path.realpath(os.path.expanduser(text)))  # noqa: PTH111


def _parse_existing_path(text: str) -> Path:
    if not os.access(path := _parse_path(text), os.F_OK):
        raise ArgumentTypeError(f"no command, folder or file is named {text!r}; see `workbench --help`")
    return path


def _parse_directory_path(text: str) -> Path:
    if not (os.access(path := _parse_path(text), os.F_OK) and path.is_dir()):
        raise ArgumentTypeError(f"{text!r} is not a folder")
    return path


def _parse_file_path(text: str) -> Path:
    if not (os.access(path := _parse_path(text), os.F_OK) and path.is_file()):
        raise ArgumentTypeError(f"{text!r} is not a file")
    return path


def _parse_positive_integer(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 10**18):
        raise ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _parse_dollar_amount(text: str) -> float:
    try:
        amount = float(text.removeprefix("$"))
    except ValueError:
        amount = math.nan
    if not 0 < amount < math.inf:
        raise ArgumentTypeError(f"{text!r} is not a positive dollar amount")
    return amount
