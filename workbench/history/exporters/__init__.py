"""Export a run to a file format. Every format omits the contents of secret files and notes the omission."""

from collections.abc import Callable
from typing import NamedTuple

from workbench.common.errors import WorkbenchError
from workbench.history.exporters.atif import export_atif
from workbench.history.exporters.export_data import DiffFormatter, ExportData
from workbench.history.exporters.html_page import export_html
from workbench.history.exporters.markdown import export_markdown
from workbench.history.exporters.native import export_native
from workbench.history.exporters.otlp import export_otlp
from workbench.runs.run import Run
from workbench.security.masking import mask_bytes


class ExportFormat(NamedTuple):
    """The display name, file name suffix and serializer of an export format."""

    label: str
    suffix: str
    serializer: Callable[[ExportData], bytes]


EXPORT_FORMATS = {
    "json": ExportFormat("Workbench run (JSON)", ".json", export_native),
    "markdown": ExportFormat("Markdown", ".md", export_markdown),
    "html": ExportFormat("Web page (HTML)", ".html", export_html),
    "atif": ExportFormat("ATIF trajectory", ".atif.json", export_atif),
    "otlp": ExportFormat("OpenTelemetry traces (OTLP)", ".otlp.json", export_otlp),
}


def export_run(run: Run, format_name: str, diff_formatter: DiffFormatter) -> bytes:
    """Serialise `run` in the format `format_name`, with secrets masked. Blocking.

    `diff_formatter` formats a change as a unified diff, like `workbench.diff.hunks.format_unified_diff`.
    Raises `WorkbenchError` if `format_name` is not in `EXPORT_FORMATS` or the log cannot be read.
    """
    if format_name not in EXPORT_FORMATS:
        raise WorkbenchError(
            f"Unknown export format {format_name!r}. Use one of: {', '.join(EXPORT_FORMATS)}."
        )
    return mask_bytes(EXPORT_FORMATS[format_name].serializer(ExportData(run, diff_formatter)))
