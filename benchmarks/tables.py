"""Formats results as rows of the two Markdown tables."""

from typing import NamedTuple

from benchmarks.sample import Sample

_UNIT_SCALES = {"ms": 1000, "%": 100, "MB": 1e-6, "KB": 1e-3}

TARGETS_HEADER = "| Work | Workbench | Baseline | Ratio | Target | |\n|---|--:|---|--:|--:|---|"
SCALING_HEADER = (
    "| Work | Size | Time | At 10× | Growth | Peak MiB | At 10× | Longest stall | At 10× |\n"
    "|---|--:|--:|--:|--:|--:|--:|--:|--:|"
)


class Measurement(NamedTuple):
    """A row of the targets table. `baseline` is a (label, value) pair; `limit` is the target maximum."""

    label: str
    value: float  # unscaled: seconds for the unit "ms", bytes for "MB" and "KB", a fraction for "%"
    unit: str
    baseline: tuple[str, float] | None = None
    limit: float | None = None

    def __str__(self) -> str:
        baseline_text = ratio = target = status = ""
        if self.baseline:
            name, value = self.baseline
            baseline_text, ratio = f"{name}: {_format_value(value, self.unit)}", f"{self.value / value:.2f}"
        if self.limit is not None:
            target = _format_value(self.limit, self.unit)
            status = "met" if self.value <= self.limit else "**missed**"
        return _format_row(
            self.label, _format_value(self.value, self.unit), baseline_text, ratio, target, status
        )


def format_scaling_row(label: str, size: str, base_sample: Sample, scaled_sample: Sample) -> str:
    """Return a row of the scaling table. `scaled_sample` was measured at ten times `size`."""
    samples = base_sample, scaled_sample
    durations = (_format_value(sample.seconds, "ms") for sample in samples)
    growth = f"{scaled_sample.seconds / base_sample.seconds:.1f}×"
    memory = (f"{sample.peak_memory_mib:,.0f}" if sample.peak_memory_mib else "" for sample in samples)
    stalls = (_format_value(sample.max_stall, "ms") if sample.max_stall else "" for sample in samples)
    return _format_row(label, size, *durations, growth, *memory, *stalls)


def _format_value(value: float, unit: str) -> str:
    scaled = value * _UNIT_SCALES.get(unit, 1)
    return f"{scaled:,.{0 if scaled >= 10 or scaled % 1 == 0 else 2}f} {unit}".strip()


def _format_row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"
