"""Checks for system dependencies. A missing dependency skips the test, or fails it in CI."""

import ctypes
import os
import shutil
import sys

import pytest


def skip_unless_ci(reason):
    """Skip the test with `reason`, or fail it if CI=true."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"Tests must not be skipped when CI=true: {reason}", pytrace=False)
    pytest.skip(reason)


def require_program(program):
    """Return the path of `program`, or call `skip_unless_ci` if it is not on PATH."""
    return shutil.which(program) or skip_unless_ci(f"{program} is not installed")


def drop_root_capabilities():
    """Drop the capabilities that let root bypass file permissions. Use this as a `preexec_fn`."""
    if sys.platform == "linux" and os.geteuid() == 0:
        pr_capbset_drop, dac_capabilities = 24, (1, 2)  # PR_CAPBSET_DROP; CAP_DAC_*
        for capability in dac_capabilities:
            ctypes.CDLL(None).prctl(pr_capbset_drop, capability, 0, 0, 0)
