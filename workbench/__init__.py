"""Claude works on your files while you watch, approve and replay."""

__version__ = "0.1.0"
__all__ = ["Answer", "Limits", "Question", "Report", "WorkbenchError", "run", "run_async", "tool"]

# Every entry point imports this module, so it defers all imports, even `typing`, until a name is accessed.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from workbench.api import Answer, Limits, Question, Report, WorkbenchError, run, run_async, tool
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in __all__:
            raise AttributeError(f"module 'workbench' has no attribute {name!r}")
        module_name = "workbench.tools.python.decorator" if name == "tool" else "workbench.api"
        return getattr(import_module(module_name), name)
