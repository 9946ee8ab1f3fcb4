"""Tests the contents of the sdist and the wheel. Installation is tested in `installs/`."""

import tarfile
import zipfile

from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

from tests.support.cli_runner import REPOSITORY_ROOT


def list_files(directory):
    paths = (path for path in (REPOSITORY_ROOT / directory).rglob("*") if path.is_file())
    return {path.relative_to(REPOSITORY_ROOT).as_posix() for path in paths if "__pycache__" not in path.parts}


def test_wheel_built_from_sdist_contains_exactly_code_and_resources(tmp_path):
    (sdist_path,) = SdistBuilder(str(REPOSITORY_ROOT)).build(directory=str(tmp_path))
    with tarfile.open(sdist_path) as archive:
        for member in archive:
            target_path = tmp_path / "source" / member.name.partition("/")[2]
            target_path.parent.mkdir(parents=True, exist_ok=True)
            target_path.write_bytes(archive.extractfile(member).read())
    (wheel_path,) = WheelBuilder(str(tmp_path / "source")).build(
        directory=str(tmp_path), versions=["standard"]
    )
    with zipfile.ZipFile(wheel_path) as archive:
        wheel_files = {path for path in archive.namelist() if ".dist-info/" not in path}
    assert "workbench/resources/system_prompt.md" in wheel_files
    assert wheel_files == list_files("workbench") | {f"workbench/{path}" for path in list_files("resources")}
