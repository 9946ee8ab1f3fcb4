"""Generates synthetic prose, code and Markdown."""

from itertools import accumulate, product
from random import Random

_COMMON_WORDS = "the of and to in is that for it with as file run test change value error line".split()  # noqa: SIM905
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstv" for vowel in "aeiou"]
_WORDS = _COMMON_WORDS + Random(0).sample(["".join(parts) for parts in product(_SYLLABLES, repeat=3)], 20_000)
_ZIPF_CUMULATIVE_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))
RARE_WORD = _WORDS[5000]


class TextGenerator:
    """A pseudo-random text source. The same `seed` and sequence of calls produce the same text."""

    def __init__(self, seed: int = 0) -> None:
        self._random = Random(seed)

    def generate_words(self, word_count: int, separator: str = " ") -> str:
        """Return `word_count` words from a Zipf distribution, joined by `separator`."""
        words = self._random.choices(_WORDS, cum_weights=_ZIPF_CUMULATIVE_WEIGHTS, k=word_count)
        return separator.join(words)

    def generate_code(self, line_count: int) -> str:
        """Return `line_count` lines of Python."""
        return "".join(self._generate_code_line(number) + "\n" for number in range(line_count))

    def generate_code_block(self, line_count: int) -> str:
        """Return a fenced Markdown code block of `line_count` lines."""
        return f"```python\n{self.generate_code(line_count)}```"

    def generate_table(self, row_count: int) -> str:
        """Return a Markdown table with `row_count` body rows."""
        body = (
            f"| {number} | `{self.generate_words(1)}` | {self.generate_words(5)} |"
            for number in range(row_count)
        )
        return "\n".join(["| Number | Name | Remark |", "|---|---|---|", *body])

    def generate_line(self, char_count: int) -> str:
        """Return one line of at most `char_count` characters."""
        return self.generate_words(char_count // 4)[:char_count]

    def generate_markdown(self, char_count: int) -> str:
        """Return Markdown sections, truncated to `char_count` characters."""
        text = ""
        while len(text) < char_count:
            text += self.generate_section() + "\n\n"
        return text[:char_count]

    def generate_section(self) -> str:
        """Return a Markdown section with a heading, a paragraph, a list, a code block and a table."""
        generate_words = self.generate_words
        paragraph = (
            f"{generate_words(30)} **{generate_words(2)}** {generate_words(20)} "
            f"`{generate_words(1)}` {generate_words(15)}."
        )
        items = "\n".join(f"- {generate_words(9)}" for _ in range(4))
        heading = f"## {generate_words(3)}"
        return "\n\n".join([heading, paragraph, items, self.generate_code_block(10), self.generate_table(3)])

    def _generate_code_line(self, number: int) -> str:
        first_name, second_name = self.generate_words(2, "_"), self.generate_words(2, "_")
        if number % 10 == 0:
            return f"def {first_name}_{number}({second_name}):"
        return f'    {first_name}_ = {second_name}({number}, "{self.generate_words(2)}")'
