"""Line-based three-way merge of text files."""

from dataclasses import replace

from workbench.common.sequence_diff import diff_sequences
from workbench.documents.text import DecodedText, split_lines

LineReplacement = tuple[int, int, tuple[str, ...]]  # start index, end index, replacement lines


def merge_three_way(base: bytes, target: bytes, current: bytes) -> bytes | None:
    """Apply the differences between `base` and `target` to `current`, and return the merged content.

    Return None if `target` and `current` make different edits to the same or adjacent lines, if any of the
    three inputs is binary, or if they differ in byte order mark or in their use of CR line endings.
    """
    base_text, target_text, current_text = map(DecodedText.from_bytes, (base, target, current))
    if not (
        base_text
        and target_text
        and current_text
        and base_text.bom == target_text.bom == current_text.bom
        and base_text.uses_cr_newlines == target_text.uses_cr_newlines == current_text.uses_cr_newlines
    ):
        return None
    base_lines = split_lines(base_text.content)
    target_replacements = _compute_replacements(base_lines, target_text)
    current_replacements = _compute_replacements(base_lines, current_text)
    lines: list[str] = []
    base_index = None
    for start, end, replacement in sorted(target_replacements | current_replacements):
        if base_index is not None and start <= base_index:
            return None
        lines += *base_lines[base_index:start], *replacement
        base_index = end
    return replace(current_text, content="".join(lines + base_lines[base_index:])).to_bytes()


def _compute_replacements(base_lines: list[str], text: DecodedText) -> set[LineReplacement]:
    new_lines = split_lines(text.content)
    return {
        (block.old_start, block.old_end, tuple(new_lines[block.new_start : block.new_end]))
        for block in diff_sequences(base_lines, new_lines)
    }
