"""Create the demo run, which uses the real loop and tools with the scripted `DemoProvider`."""

import shutil
import tempfile
from pathlib import Path

from workbench.common.directories import get_resource_path
from workbench.runs.run import Run
from workbench.runs.types import Origin

DEMO_PROMPT = "When we split a bill, the shares do not add up. Find out why and fix it."


def create_demo_run() -> Run:
    """Copy the demo project to a new temporary directory and return an empty run with that workspace."""
    workspace = Path(tempfile.mkdtemp(prefix="workbench-demo-")).resolve()
    for source_path in get_resource_path("demo").glob("*.*"):
        shutil.copyfile(source_path, workspace / source_path.name)
    return Run.create_empty(workspace, Origin("demo"))
