"""The `@tool` decorator."""

from collections.abc import Callable
from functools import partial, update_wrapper
from types import MethodType
from typing import Generic, ParamSpec, TypeVar, overload

P = ParamSpec("P")
R = TypeVar("R")


class ToolFunction(Generic[P, R]):
    """A function decorated with `@tool`. Calling it calls the function directly."""

    def __init__(self, function: Callable[P, R], *, read_only: bool = False, name: str = "") -> None:
        update_wrapper(self, function)
        self.function = function
        self.read_only = read_only
        self.name = name or function.__name__

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "ToolFunction[..., R]":
        """Bind a decorated method to `instance`, like an ordinary method."""
        function = self.function if instance is None else MethodType(self.function, instance)
        return ToolFunction(function, read_only=self.read_only, name=self.name)


@overload
def tool(function: Callable[P, R], /, *, read_only: bool = False, name: str = "") -> ToolFunction[P, R]: ...
@overload
def tool(*, read_only: bool = False, name: str = "") -> Callable[[Callable[P, R]], ToolFunction[P, R]]: ...
def tool(function: Callable[P, R] | None = None, /, *, read_only: bool = False, name: str = "") -> object:
    """Offer a sync or async function to the model as a tool, described by its type hints and docstring.

    Each call needs approval. Set `read_only` to declare that the function has no side effects: its calls then
    run concurrently and without approval. `name` overrides the function's name.
    """
    decorator = partial(ToolFunction, read_only=read_only, name=name)
    return decorator if function is None else decorator(function)
