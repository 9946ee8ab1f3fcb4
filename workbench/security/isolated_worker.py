"""The entry point of the worker process that `isolated_call` starts."""

import pickle
import sys
from contextlib import redirect_stdout, suppress

from workbench.common.errors import WorkbenchError

# -P keeps the working directory, which may be a workspace with untrusted code, out of sys.path.
PYTHON_ARGUMENTS = ["-P", "-m", __name__]
MAX_MEMORY_BYTES = 2_000_000_000


def main() -> None:
    """Call the pickled function from stdin and write its pickled result, or a WorkbenchError, to stdout."""
    _limit_memory()
    result: object
    try:
        with redirect_stdout(sys.stderr):
            result = pickle.load(sys.stdin.buffer)()
    except WorkbenchError as error:
        result = WorkbenchError(str(error))
    except MemoryError:
        result = WorkbenchError(f"Processing needs more than {MAX_MEMORY_BYTES // 10**9} GB of memory.")
    except Exception as error:  # a parser can raise any exception on a corrupt file
        result = WorkbenchError(f"The input may be damaged ({type(error).__name__}: {str(error)[:200]}).")
    pickle.dump(result, sys.stdout.buffer)


def _limit_memory() -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OSError):  # a lower limit is already set, or RLIMIT_AS is unsupported
            resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))


if __name__ == "__main__":
    main()
