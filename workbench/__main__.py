"""The `workbench` entry point. It imports only the front end that the arguments select."""

import os
import sys


def main() -> int:
    """Run the subcommand in `sys.argv`, or open the window, and return the exit code."""
    try:
        return _start_front_end(sys.argv[1:])
    except KeyboardInterrupt:  # slow imports happen inside the `try`, so Ctrl+C is handled during them
        from workbench.cli.exit_codes import ExitCode

        return ExitCode.INTERRUPTED


def _start_front_end(argv: list[str]) -> int:
    from workbench.cli.arguments import has_subcommand, parse_command_arguments
    from workbench.security.environment import remove_environment_credentials

    remove_environment_credentials()
    if not has_subcommand(argv):
        return _open_window(argv)
    arguments = parse_command_arguments(argv)
    from workbench.cli.dispatch import dispatch_command

    return dispatch_command(arguments)


def _open_window(argv: list[str]) -> int:
    from workbench.cli.arguments import parse_window_arguments
    from workbench.common.startup import suspend_garbage_collection

    target_path, is_demo = parse_window_arguments(argv)
    suspend_garbage_collection()
    from workbench.diagnostics.qt_libraries import get_qt_error

    if error_message := get_qt_error():
        sys.exit(f"workbench: {error_message}")
    from workbench.ui import app

    return app.main(target_path, is_demo)


if __name__ == "__main__":
    # `python -m` puts the current directory first on sys.path, which would let a workspace inject modules.
    if not sys.flags.safe_path and os.path.realpath(sys.path[0]) == os.path.realpath(os.curdir):
        del sys.path[0]
    sys.exit(main())
