"""Diffing of two sequences of hashable items."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from rapidfuzz.distance import MatchingBlock

MAX_EXACT_DIFF_CELLS = 25_000**2  # a minimal diff needs one bit of memory per pair of items
MAX_EDIT_DISTANCE = 20_000  # for longer sequences, time is proportional to length times edit distance


class DiffBlock(NamedTuple):
    """A replacement of `old[old_start:old_end]` by `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def diff_sequences(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[DiffBlock]:
    """Return the blocks in which `old` and `new` differ, in order. No two blocks are adjacent."""
    if old == new:
        return []
    if not old or not new:
        return [DiffBlock(0, len(old), 0, len(new))]
    # rapidfuzz compares items by hash, so map them to small integers, whose hashes cannot collide.
    item_ids: dict[Hashable, int] = {}
    old_ids, new_ids = ([item_ids.setdefault(item, len(item_ids)) for item in items] for items in (old, new))
    blocks: list[DiffBlock] = []
    for block in _iter_diff_blocks(old_ids, new_ids):
        while blocks and (merged_block := _merge_blocks(blocks[-1], block, old_ids, new_ids)):
            blocks.pop()
            block = merged_block
        blocks.append(block)
    return blocks


def _iter_diff_blocks(old_ids: list[int], new_ids: list[int]) -> Iterator[DiffBlock]:
    from rapidfuzz.distance import Postfix, Prefix

    prefix_length = Prefix.similarity(old_ids, new_ids)
    suffix_length = Postfix.similarity(old_ids[prefix_length:], new_ids[prefix_length:])
    old_ids = old_ids[prefix_length : len(old_ids) - suffix_length]
    new_ids = new_ids[prefix_length : len(new_ids) - suffix_length]
    end_indexes = len(old_ids), len(new_ids)
    old_start = new_start = 0
    for old_index, new_index in chain(_iter_matching_indexes(old_ids, new_ids), [end_indexes]):
        if old_index != old_start or new_index != new_start:
            yield DiffBlock(
                prefix_length + old_start,
                prefix_length + old_index,
                prefix_length + new_start,
                prefix_length + new_index,
            )
        old_start, new_start = old_index + 1, new_index + 1


def _iter_matching_indexes(old_ids: list[int], new_ids: list[int]) -> Iterator[tuple[int, int]]:
    """Yield the index in `old_ids` and the index in `new_ids` of each unchanged item.

    An item that occurs on only one side cannot match. Removing those first leaves little to compare for most
    edits.
    """
    common_ids = set(old_ids).intersection(new_ids)
    old_indexes, new_indexes = (
        [index for index, item_id in enumerate(item_ids) if item_id in common_ids]
        for item_ids in (old_ids, new_ids)
    )
    for block in _find_matching_blocks([old_ids[i] for i in old_indexes], [new_ids[i] for i in new_indexes]):
        yield from zip(
            old_indexes[block.a : block.a + block.size],
            new_indexes[block.b : block.b + block.size],
            strict=True,
        )


def _find_matching_blocks(old_ids: list[int], new_ids: list[int]) -> "list[MatchingBlock]":
    """Return the matching blocks of `old_ids` and `new_ids`, or [] if the diff exceeds both size limits."""
    from rapidfuzz.distance import Indel, Levenshtein

    if len(old_ids) * len(new_ids) <= MAX_EXACT_DIFF_CELLS:
        return Indel.editops(old_ids, new_ids).as_matching_blocks()
    edit_distance = Levenshtein.distance(old_ids, new_ids, score_cutoff=MAX_EDIT_DISTANCE, score_hint=64)
    if edit_distance <= MAX_EDIT_DISTANCE:
        return Levenshtein.editops(old_ids, new_ids, score_hint=edit_distance).as_matching_blocks()
    return []


def _merge_blocks(
    first: DiffBlock, second: DiffBlock, old_ids: list[int], new_ids: list[int]
) -> DiffBlock | None:
    """Merge `first` and `second` if either can shift across the equal items between them, or return None.

    Without this, a coincidentally matching blank line or brace splits an added function into two blocks.
    """
    gap_length = second.old_start - first.old_end
    gap_ids = old_ids[first.old_end : second.old_start]
    old_end, new_end = second.old_end - gap_length, second.new_end - gap_length
    if old_ids[old_end : second.old_end] == gap_ids == new_ids[new_end : second.new_end]:
        return DiffBlock(first.old_start, old_end, first.new_start, new_end)
    old_start, new_start = first.old_start + gap_length, first.new_start + gap_length
    if old_ids[first.old_start : old_start] == gap_ids == new_ids[first.new_start : new_start]:
        return DiffBlock(old_start, second.old_end, new_start, second.new_end)
    return None
