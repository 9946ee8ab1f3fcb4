"""An asyncio event loop that runs on the Qt event loop."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def _unset_environment_variable(variable_name: str) -> Iterator[None]:
    original_value = os.environ.pop(variable_name, None)
    yield
    if original_value is not None:
        os.environ[variable_name] = original_value


# qasync would use the Qt binding that QT_API selects, but the user sets that variable for other programs.
with _unset_environment_variable("QT_API"):
    import qasync


class EventLoop(qasync.QEventLoop):  # type: ignore[misc]
    """A qasync loop that also works on Python 3.15.

    Python 3.15 passes `context` to `_add_reader` and `_add_writer`. qasync 0.28 does not accept it, so every
    connection would fail.
    """

    def _add_reader(
        self, fd: int, callback: Callable[..., object], *args: object, context: object = None
    ) -> None:
        super()._add_reader(fd, callback, *args)

    def _add_writer(
        self, fd: int, callback: Callable[..., object], *args: object, context: object = None
    ) -> None:
        super()._add_writer(fd, callback, *args)
