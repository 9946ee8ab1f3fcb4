"""The `workbench export` and `import` subcommands."""

from argparse import Namespace
from pathlib import Path

from workbench.cli.exit_codes import ExitCode, UsageError
from workbench.cli.history import open_run, print_warning, register_key_blocking
from workbench.cli.terminal import stdout
from workbench.common.directories import ensure_data_directory
from workbench.common.errors import WorkbenchError
from workbench.common.files import write_file_atomically
from workbench.diff.hunks import format_unified_diff
from workbench.history.exporters import export_run
from workbench.history.search import open_run_file


def handle_export_command(arguments: Namespace) -> ExitCode:
    """Export a run in `arguments.format` to `arguments.output`, where "-" is standard output."""
    register_key_blocking()
    data = export_run(open_run(arguments.run), arguments.format, format_unified_diff)
    if arguments.output != "-":
        _write_export_file(Path(arguments.output), data)
    elif stdout.is_terminal:
        stdout.write_line(data.decode())
    else:
        stdout.write_bytes(data)
    return ExitCode.DONE


def _write_export_file(path: Path, data: bytes) -> None:
    if path.resolve().parent == ensure_data_directory("runs").resolve():
        raise UsageError(f"{path} is in the folder that stores the run logs. Export to another folder.")
    try:
        # An atomic write would replace a special file such as /dev/null or a pipe.
        if path.exists() and not path.is_file():
            path.write_bytes(data)
        else:
            write_file_atomically(path.resolve(), data)
    except OSError as error:
        raise WorkbenchError(f"{path} could not be written: {error.strerror}.") from error


def handle_import_command(arguments: Namespace) -> ExitCode:
    """Import `arguments.file` as a run and print the run's id."""
    register_key_blocking()
    stdout.write_line(open_run_file(arguments.file, print_warning).id)
    return ExitCode.DONE
