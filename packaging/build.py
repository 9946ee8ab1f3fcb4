"""Build the wheel, the sdist and the standalone app into dist/. Needs only Python.

usage: python3 packaging/build.py

The app is packaged as an archive, and also as a .deb if dpkg-deb is installed. This script is untested on
macOS and Windows.
"""

import os
import platform
import shutil
import subprocess
import sys
import tarfile
import venv
from pathlib import Path

PACKAGING_DIRECTORY = Path(__file__).resolve().parent
DIST_DIRECTORY = PACKAGING_DIRECTORY.parent / "dist"
BUILD_DIRECTORY = PACKAGING_DIRECTORY.parent / "build" / "standalone"
PYTHON_EXECUTABLE = BUILD_DIRECTORY / "venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
BUILD_REQUIREMENTS = ["build>=1.6", "pyinstaller>=6.22"]


def main():
    """Build every artifact, and print its size and path."""
    if sys.argv[1:]:
        sys.exit(__doc__)
    if not PYTHON_EXECUTABLE.exists():
        venv.create(BUILD_DIRECTORY / "venv", clear=True, with_pip=True, symlinks=os.name != "nt")
    install_packages(*BUILD_REQUIREMENTS)
    wheel = build_distributions()
    version = wheel.name.split("-")[1]
    app = freeze_application(wheel)
    artifacts = [wheel, wheel.with_name(f"workbench-{version}.tar.gz"), create_archive(app, version)]
    if sys.platform == "linux" and shutil.which("dpkg-deb"):
        deb_script = PACKAGING_DIRECTORY / "linux" / "deb.py"
        artifacts.append(Path(run_python(deb_script, app, DIST_DIRECTORY, capture=True)))
    for path in artifacts:
        print(f"{path.stat().st_size / 1e6:6.1f} MB  {path}")


def run_python(*arguments, capture=False):
    """Run the build environment's Python, exiting on failure. If `capture` is true, return its stdout."""
    # -P keeps the checkout off sys.path, so PyInstaller freezes the installed wheel.
    output = subprocess.PIPE if capture else sys.stderr
    result = subprocess.run(
        [PYTHON_EXECUTABLE, "-P", *arguments], cwd=BUILD_DIRECTORY, stdout=output, text=True
    )
    if result.returncode:
        command = " ".join(map(str, arguments))
        sys.exit(f"The build failed: `python {command}` exited with code {result.returncode}.")
    return result.stdout.strip() if capture else None


def install_packages(*requirements):
    """Run `pip install` with `requirements` in the build environment."""
    run_python("-m", "pip", "install", "--quiet", "--disable-pip-version-check", *requirements)


def build_distributions():
    """Build the sdist, then the wheel from the sdist to detect missing files. Return the wheel's path."""
    for stale_artifact in DIST_DIRECTORY.glob("workbench[-_]*"):
        stale_artifact.unlink()
    run_python("-m", "build", "--outdir", DIST_DIRECTORY, PACKAGING_DIRECTORY.parent)
    return next(DIST_DIRECTORY.glob("workbench-*.whl"))


def freeze_application(wheel):
    """Install `wheel`, bundle it with PyInstaller, and return the app's directory."""
    install_packages("--force-reinstall", "--no-deps", wheel)
    install_packages(wheel)
    path_options = "--distpath", BUILD_DIRECTORY / "frozen", "--workpath", BUILD_DIRECTORY / "work"
    spec_path = PACKAGING_DIRECTORY / "workbench.spec"
    run_python("-m", "PyInstaller", "--noconfirm", "--log-level=WARN", *path_options, spec_path)
    return BUILD_DIRECTORY / "frozen" / ("Workbench.app" if sys.platform == "darwin" else "workbench")


def create_archive(app, version):
    """Archive the directory `app` as a .tar.gz, or a .zip on Windows, and return the archive's path."""
    base_name = DIST_DIRECTORY / f"workbench-{version}-{platform.system()}-{platform.machine()}".lower()
    if os.name == "nt":
        return Path(shutil.make_archive(base_name, "zip", app.parent, app.name))
    # The default compression level of 9 is much slower and saves little space.
    with tarfile.open(f"{base_name}.tar.gz", "w:gz", compresslevel=6) as tar_file:
        tar_file.add(app, app.name)
    return Path(tar_file.name)


if __name__ == "__main__":
    main()
