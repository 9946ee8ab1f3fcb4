"""The adapter from a `@tool` function to the tool protocol, with schema generation and validation."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from inspect import BoundArguments, Parameter
from typing import Annotated, Any

import docstring_parser
import msgspec
from pydantic import ConfigDict, Field, ValidationError, create_model
from pydantic_core import to_json

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_single_line, join_paragraphs
from workbench.common.threads import BackgroundEventLoop, run_in_daemon_thread
from workbench.runs.types import Json, Proposal
from workbench.tools.base import Tool, ToolContext, ToolResult
from workbench.tools.external import NO_OUTPUT_MESSAGE, TOOL_NAME_PATTERN, propose_call
from workbench.tools.python.decorator import ToolFunction
from workbench.tools.schema_adapter import adapt_schema

MAX_VALIDATION_ERRORS = 10


class ParameterValidator:
    """Derives a JSON `schema` from a function's signature and validates arguments against its type hints."""

    def __init__(self, function: Callable[..., object], descriptions: dict[str, str]) -> None:
        self._signature = inspect.signature(function, eval_str=True)
        # Use numbered, aliased fields: pydantic reserves names such as `model_config` and `_hidden`.
        self._parameters_by_field = {
            f"p{index}": parameter for index, parameter in enumerate(self._signature.parameters.values())
        }
        fields: dict[str, Any] = {
            field_name: _build_model_field(parameter, descriptions.get(parameter.name))
            for field_name, parameter in self._parameters_by_field.items()
        }
        self._model = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
        self.schema = adapt_schema(self._model.model_json_schema())

    def bind_arguments(self, arguments: Json) -> BoundArguments:
        """Convert JSON `arguments` to the parameter types, raising WorkbenchError if they are invalid."""
        try:
            values = dict(self._model.model_validate(arguments))
        except ValidationError as error:
            error_messages = [
                format_single_line(f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}")
                for detail in error.errors()[:MAX_VALIDATION_ERRORS]
            ]
            raise WorkbenchError("; ".join(error_messages)) from error
        bound_arguments = self._signature.bind_partial()
        bound_arguments.arguments.update(
            {
                parameter.name: values[field_name]
                for field_name, parameter in self._parameters_by_field.items()
            }
        )
        return bound_arguments


def _build_model_field(parameter: Parameter, description: str | None) -> tuple[object, object]:
    if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
        raise WorkbenchError(f"The variadic parameter {parameter} is not supported. Name each parameter.")
    annotation = Any if parameter.annotation is Parameter.empty else parameter.annotation
    name = parameter.name
    field = Field(alias=name, description=description) if description else Field(alias=name)
    return Annotated[annotation, field], ... if parameter.default is Parameter.empty else parameter.default


class PythonTool(Tool[Json]):
    """A tool that calls a `@tool` function. A sync function runs in a daemon thread."""

    def __init__(
        self, tool_function: ToolFunction[..., Any], loop: BackgroundEventLoop | None = None
    ) -> None:
        """Inspect `tool_function`, raising WorkbenchError if its name or signature is unsupported.

        Blocks. An async function runs on `loop`, or on the caller's event loop if `loop` is None.
        """
        self.name, self.read_only = tool_function.name, tool_function.read_only
        self._function, self._loop = tool_function.function, loop
        docstring = docstring_parser.parse(inspect.getdoc(tool_function.function) or "")
        self.description = _build_description(docstring)
        try:
            if not TOOL_NAME_PATTERN.fullmatch(self.name):
                raise WorkbenchError("A tool name must be 1 to 64 ASCII letters, digits, _ or -.")
            descriptions = {parameter.arg_name: parameter.description or "" for parameter in docstring.params}
            self._validator = ParameterValidator(tool_function.function, descriptions)
        except Exception as error:  # evaluating a type hint can raise any exception
            reason = str(error).partition("\n")[0].partition(" Set `arbitrary_types_allowed")[0]
            raise WorkbenchError(f"{self.name} cannot be a tool: {reason}") from error

    def get_schema(self) -> Json:
        return self._validator.schema

    def parse_arguments(self, arguments: Json) -> Json:
        return arguments

    async def prepare(self, arguments: Json, context: ToolContext) -> Proposal:
        await run_in_daemon_thread(self._bind_arguments, arguments)
        return propose_call("none" if self.read_only else "external", f"Call {self.name}?", arguments)

    async def apply(self, arguments: Json, proposal: Proposal, context: ToolContext) -> ToolResult:
        value = await run_in_daemon_thread(self._call_function, arguments)
        if inspect.isawaitable(value):
            coroutine = self._await_result(value)
            value = await (self._loop.run_coroutine(coroutine) if self._loop else coroutine)
        return ToolResult(await run_in_daemon_thread(self._serialize_result, value) or NO_OUTPUT_MESSAGE)

    def _bind_arguments(self, arguments: Json) -> BoundArguments:
        with self._wrap_errors():  # validation can run the user's custom validators
            try:
                return self._validator.bind_arguments(arguments)
            except WorkbenchError as error:
                raise WorkbenchError(f"Invalid arguments for {self.name}: {error}") from error

    def _call_function(self, arguments: Json) -> object:
        bound_arguments = self._bind_arguments(arguments)
        with self._wrap_errors():
            return self._function(*bound_arguments.args, **bound_arguments.kwargs)

    async def _await_result(self, awaitable: Awaitable[object]) -> object:
        with self._wrap_errors(asyncio.current_task()):
            return await awaitable

    def _serialize_result(self, value: object) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        with self._wrap_errors():
            return to_json(value, inf_nan_mode="strings", fallback=_to_serializable).decode()

    @contextmanager
    def _wrap_errors(self, task: asyncio.Task[Any] | None = None) -> Iterator[None]:
        """Wrap any exception, even SystemExit, in WorkbenchError, unless `task` is being cancelled."""
        try:
            yield
        except BaseException as error:
            if isinstance(error, WorkbenchError | GeneratorExit) or (task and task.cancelling()):
                raise
            raise WorkbenchError(f"{self.name} raised {format_exception_summary(error)}") from error


def format_exception_summary(error: BaseException) -> str:
    """Return "Type: message", or only the type name if `error` has no message."""
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _build_description(docstring: docstring_parser.Docstring) -> str:
    return_description = docstring.returns.description if docstring.returns else None
    return join_paragraphs(
        (docstring.description or "").strip(), f"Returns: {return_description}" if return_description else ""
    )


def _to_serializable(value: object) -> object:
    """Convert `value`, which JSON cannot represent, to a dict if it is a Struct and otherwise a string.

    The call already took effect, so an unsupported result type must not make it fail.
    """
    return msgspec.structs.asdict(value) if isinstance(value, msgspec.Struct) else str(value)
