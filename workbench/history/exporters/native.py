"""Export a run in the native format, which can be imported as an equivalent run."""

import msgspec

from workbench.history.exporters.export_data import ExportData
from workbench.runs.events import FORMAT
from workbench.runs.run_copy import collect_digests


def export_native(export_data: ExportData) -> bytes:
    """Return one JSON document with the events in `export_data` and the blobs that they reference."""
    blob_entries = (
        (digest, export_data.read_blob(digest)) for digest in sorted(collect_digests(export_data.events))
    )
    document = {
        "workbench_run": FORMAT,
        "title": export_data.title,
        **({"notice": export_data.notice} if export_data.notice else {}),
        "events": [msgspec.Raw(line) for line in export_data.lines],
        "blobs": {digest: data for digest, data in blob_entries if data is not None},  # encoded as base64
    }
    return msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n"
