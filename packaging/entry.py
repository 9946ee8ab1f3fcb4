"""The entry point of the standalone app, which is also `sys.executable` for Workbench's child processes."""

import os
import sys


def main():
    """Run the process supervisor, the isolated worker or Workbench, as `sys.argv` selects."""
    restore_environment()
    from workbench.common import process_supervisor
    from workbench.security import isolated_worker

    argv, flags = sys.argv[1:], process_supervisor.PYTHON_FLAGS
    if argv[: len(flags)] == flags:
        _script, *arguments = argv[len(flags) :]
        reset_dll_directory()
        return process_supervisor.main(arguments)
    if argv == isolated_worker.PYTHON_ARGUMENTS:
        return isolated_worker.main()
    from workbench.__main__ import main as run_workbench

    return run_workbench()


def restore_environment():
    """Remove the bundle from the library search paths, where it would break external programs.

    The dynamic loader has already read these variables. The _PYI_ variables are removed too, so that a child
    process that runs this app sets the paths again.
    """
    for name in [name for name in os.environ if name.startswith("_PYI_") or name == "LD_LIBRARY_PATH_ORIG"]:
        del os.environ[name]
    bundle_path = os.path.dirname(sys._MEIPASS) if sys.platform == "darwin" else sys._MEIPASS  # noqa: PTH120
    for name in ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "QT_PLUGIN_PATH", "QML2_IMPORT_PATH"):
        entries = os.environ.pop(name, "").split(os.pathsep)
        if search_path := os.pathsep.join(entry for entry in entries if not entry.startswith(bundle_path)):
            os.environ[name] = search_path


def reset_dll_directory():
    """On Windows, reset the DLL directory that PyInstaller sets, which child processes would inherit."""
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.kernel32.SetDllDirectoryW(None)


if __name__ == "__main__":
    sys.exit(main())
