"""The `workbench doctor` subcommand."""

import asyncio
from argparse import Namespace
from pathlib import Path

from workbench.agent.services import Services
from workbench.cli.exit_codes import ExitCode
from workbench.cli.terminal import Style, StyledSegment, stdout
from workbench.diagnostics.doctor import CheckResult, run_checks, summarize_checks

_STATUS_STYLES: dict[str, Style] = {"ok": "green", "warning": "yellow", "broken": "red"}
_STATUS_WIDTH_CHARS = 9
_COMPONENT_WIDTH_CHARS = 12


def handle_doctor_command(arguments: Namespace) -> ExitCode:
    """Print each check's result as it completes. Return FAILED if any component is broken."""
    check_results = asyncio.run(_run_and_print_checks())
    stdout.write_line(f"\n{summarize_checks(check_results)}")
    has_failure = any(check_result.status == "broken" for check_result in check_results)
    return ExitCode.FAILED if has_failure else ExitCode.DONE


async def _run_and_print_checks() -> list[CheckResult]:
    services, check_results = Services(), []
    try:
        async for check_result in run_checks(services, Path.cwd()):
            check_results.append(check_result)
            _print_check_result(check_result)
    finally:
        await services.close()
    return check_results


def _print_check_result(check_result: CheckResult) -> None:
    text = check_result.message.replace("\n", "\n" + " " * (_STATUS_WIDTH_CHARS + _COMPONENT_WIDTH_CHARS + 1))
    status_segment = check_result.status.ljust(_STATUS_WIDTH_CHARS), _STATUS_STYLES[check_result.status]
    component_segment: StyledSegment = check_result.component.ljust(_COMPONENT_WIDTH_CHARS), "bold"
    stdout.write_segments([status_segment, component_segment, (f" {text}\n", "")])
