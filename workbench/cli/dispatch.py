"""Run the handler of a parsed subcommand and convert its errors to exit codes."""

import signal
from argparse import Namespace
from collections.abc import Callable
from pkgutil import resolve_name

from workbench.cli.exit_codes import ExitCode, UsageError
from workbench.cli.terminal import stderr, stdout
from workbench.common.errors import WorkbenchError
from workbench.common.startup import reduce_garbage_collection

# Handlers are referenced by name, so that a subcommand imports only its own module.
_COMMAND_HANDLERS = {
    "run": "run:handle_run_command",
    "rerun": "run:handle_rerun_command",
    "list": "history:handle_list_command",
    "replay": "history:handle_replay_command",
    "compare": "history:handle_compare_command",
    "undo": "undo:handle_undo_command",
    "export": "import_export:handle_export_command",
    "import": "import_export:handle_import_command",
    "key": "keys:handle_key_command",
    "doctor": "doctor:handle_doctor_command",
}


@reduce_garbage_collection()
def dispatch_command(arguments: Namespace) -> ExitCode:
    """Run the subcommand in `arguments` and return its exit code.

    WorkbenchError and OSError are printed to standard error. SIGTERM is handled like Ctrl+C.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    handler_name = f"workbench.cli.{_COMMAND_HANDLERS[arguments.command]}"
    try:
        handler: Callable[[Namespace], ExitCode] = resolve_name(handler_name)
        exit_code = handler(arguments)
        if stdout.write_error and not isinstance(stdout.write_error, BrokenPipeError):
            raise WorkbenchError(f"The output could not be written: {stdout.write_error}")
        return exit_code
    except (WorkbenchError, OSError) as error:
        stderr.write_line(f"workbench: {error}", "red")
        return ExitCode.USAGE if isinstance(error, UsageError) else ExitCode.FAILED
