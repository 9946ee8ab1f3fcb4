"""Select the model with which a saved run resumes."""

from workbench.providers.demo import DEMO_MODEL
from workbench.runs.run import Run


def get_resume_model(run: Run, *, allow_demo: bool = False) -> str:
    """Return the model that `run` last used, or "" if the caller should use its default.

    The result is "" for an imported run, whose model this user did not choose, and for the scripted demo
    model unless `allow_demo` is true.
    """
    if run.state.has_origin("import"):
        return ""
    return run.metrics.model if allow_demo or run.metrics.model != DEMO_MODEL else ""
