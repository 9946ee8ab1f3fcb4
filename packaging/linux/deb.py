"""Package the standalone app as a .deb. build.py runs this script in the build environment."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from string import Template

from workbench import __version__
from workbench.common.directories import get_resource_path
from workbench.diagnostics.qt_libraries import get_debian_packages

SOURCE_DIRECTORY = Path(__file__).parent
# Maps each path under /usr/share to its source file.
SHARED_DATA_FILES = {
    "applications/workbench.desktop": SOURCE_DIRECTORY / "workbench.desktop",
    "metainfo/localhost.workbench.Workbench.metainfo.xml": SOURCE_DIRECTORY / "workbench.metainfo.xml",
    "icons/hicolor/scalable/apps/workbench.svg": get_resource_path("icons/app.svg"),
}


def main(app, output_directory):
    """Build a .deb of the directory `app` in `output_directory`, and print its path."""
    os.umask(0o022)
    with tempfile.TemporaryDirectory(dir=app.parent) as temp_directory:
        root = Path(temp_directory) / "root"
        copy_package_files(app, root)
        architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
        write_control_file(root, architecture)
        package = output_directory / f"workbench_{__version__}_{architecture}.deb"
        command = ["dpkg-deb", "--root-owner-group", "-Zxz", "-z2", "--build", root, package]
        subprocess.run(command, stdout=sys.stderr, check=True)
    print(package)


def copy_package_files(app, root):
    """Copy `app`, its command symlink and SHARED_DATA_FILES into the package tree `root`."""
    shutil.copytree(app, root / "usr/lib/workbench", symlinks=True)
    (root / "usr/bin").mkdir()
    (root / "usr/bin/workbench").symlink_to("../lib/workbench/workbench")
    for name, source in SHARED_DATA_FILES.items():
        target = root / "usr/share" / name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    subprocess.run(["chmod", "-R", "go=rX", root], check=True)  # independent of the build's umask


def write_control_file(root, architecture):
    """Write DEBIAN/control under `root`, which must already contain the package's files."""
    # The bundled Python requires at least the libc version that it was built with.
    depends = [f"libc6 (>= {platform.libc_ver()[1]})", "libstdc++6", *get_debian_packages()]
    control = Template((SOURCE_DIRECTORY / "control").read_text(encoding="utf-8")).substitute(
        version=__version__,
        architecture=architecture,
        depends=", ".join(depends),
        installed_size_kib=sum(path.lstat().st_size for path in root.rglob("*")) // 1024,
    )
    (root / "DEBIAN").mkdir()
    (root / "DEBIAN/control").write_text(control, encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
