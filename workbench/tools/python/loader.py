"""Execution of a Python file to collect its `@tool` functions."""

import codecs
import inspect
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from workbench.common.errors import WorkbenchError
from workbench.common.threads import BackgroundEventLoop
from workbench.runs.blob_store import compute_digest
from workbench.tools.base import Tool
from workbench.tools.python.decorator import ToolFunction
from workbench.tools.python.tool import PythonTool, format_exception_summary

# All files use one loop, so that their async tools can share connections and locks.
_background_loop = BackgroundEventLoop()


def load_tools(path: Path) -> list[Tool[Any]]:
    """Execute the file at `path` and return its tools.

    Blocks. Raises WorkbenchError, with the line number if known, if the file fails or defines no tools.
    """
    tool_functions = [
        value for value in vars(_execute_module(path)).values() if isinstance(value, ToolFunction)
    ]
    if not tool_functions:
        raise WorkbenchError(
            f"{path} has no tools. Decorate a function with @tool (from workbench import tool)."
        )
    return [_create_tool(tool_function, path) for tool_function in dict.fromkeys(tool_functions)]


def _execute_module(path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise WorkbenchError(f"{path} cannot be read: {error.strerror}.") from error
    if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise WorkbenchError(f"{path} is saved as UTF-16, which Python cannot run. Save it as UTF-8.")
    # Use a generated name, because a file name such as email.py could collide with an imported module.
    module = ModuleType(f"workbench_tools_{compute_digest(os.fsencode(path))[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses and pydantic resolve type hints through this
    if str(path.parent) not in sys.path:
        # Append, so that sibling modules are importable but cannot shadow installed ones.
        sys.path.append(str(path.parent))
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except BaseException as error:
        raise WorkbenchError(_format_load_error(error, path)) from error
    return module


def _format_load_error(error: BaseException, path: Path) -> str:
    if isinstance(error, SyntaxError) and error.filename == str(path):
        return f"{_format_location(path, error.lineno)}: {type(error).__name__}: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    line_number = next((frame.lineno for frame in reversed(frames) if frame.filename == str(path)), None)
    return f"{_format_location(path, line_number)}: {format_exception_summary(error)}"


def _create_tool(tool_function: ToolFunction[..., Any], path: Path) -> PythonTool:
    try:
        return PythonTool(tool_function, _background_loop)
    except WorkbenchError as error:
        function = inspect.unwrap(tool_function.function)
        code = function.__code__ if inspect.isfunction(function) else None
        location = _format_location(code.co_filename, code.co_firstlineno) if code else path
        raise WorkbenchError(f"{location}: {error}") from error


def _format_location(path: Path | str, line_number: int | None) -> str:
    return f"{path}, line {line_number}" if line_number else str(path)
