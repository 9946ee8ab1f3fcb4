"""Parse a bash command line into simple commands and redirects, so that rules can match each one."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_COMMAND_CHARS = 20_000  # a longer command is reported as not fully parsed

_COMMAND_NODE_TYPES = {"command", "declaration_command", "unset_command", "test_command"}
_COMPOUND_NODE_TYPES = {
    *("program", "list", "pipeline", "subshell", "compound_statement", "negated_command"),
    *("redirected_statement", "command_substitution", "process_substitution"),
    *("if_statement", "elif_clause", "else_clause", "while_statement", "for_statement", "do_group"),
}
_TOKEN_NODE_TYPES = {
    *("command_name", "word", "number", "string", "string_content", "raw_string", "concatenation"),
    *("variable_assignment", "variable_name", "special_variable_name", "simple_expansion", "expansion"),
    *("file_redirect", "file_descriptor", "unary_expression", "binary_expression", "test_operator"),
    "comment",
}
_SUPPORTED_NODE_TYPES = _COMMAND_NODE_TYPES | _COMPOUND_NODE_TYPES | _TOKEN_NODE_TYPES

# The grammar and bash disagree on unusual whitespace and line continuations, so only these are accepted.
_SPACE_PATTERN = re.compile(rb"(?:[ \t](?:\\\n)?)*")
_SPACE_OR_NEWLINE_PATTERN = re.compile(rb"(?:[ \t](?:\\\n)?|\n)*")
_WORD_PATTERN = re.compile(r"(?:[^\s\\`;&|<>()'\"]|\\[^\n])+")
_PROGRAM_PATTERN = re.compile(r"[^$`*?\[{]+")
_VARIABLE_PATTERN = re.compile(r"\$\{\w+\}")
_FILE_DESCRIPTOR_PATTERN = re.compile(r"\d+|-")
_DEVICE_PATHS = {"/dev/null", "/dev/stdout", "/dev/stderr"}


@dataclass(frozen=True)
class SimpleCommand:
    """One command or variable assignment. `tokens` are as typed, including quotes."""

    tokens: tuple[str, ...]

    @property
    def text(self) -> str:
        """The tokens as typed, joined by single spaces."""
        return " ".join(self.tokens)

    @property
    def argv(self) -> list[str]:
        """The tokens with quotes removed. Variables and globs are not expanded."""
        return [_unquote_token(token) for token in self.tokens]


@dataclass
class ParsedScript:
    """A script's commands and redirect paths. Unless `is_fully_parsed`, the lists may be incomplete."""

    commands: list[SimpleCommand] = field(default_factory=list)
    read_paths: list[str] = field(default_factory=list)
    write_paths: list[str] = field(default_factory=list)
    is_fully_parsed: bool = True


@lru_cache(maxsize=32)
def parse_script(command: str) -> ParsedScript:
    """Parse `command` as bash. Invalid or unsupported syntax clears `is_fully_parsed` and does not raise.

    Results are cached, so callers must not modify them.
    """
    if len(command) > MAX_COMMAND_CHARS:
        return ParsedScript(is_fully_parsed=False)
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    source = command.strip(" \t\n").encode(errors="replace")
    root_node = Parser(Language(tree_sitter_bash.language())).parse(source).root_node
    script = ParsedScript(
        is_fully_parsed=not root_node.has_error and root_node.byte_range == (0, len(source))
    )
    for node in _iter_nodes(root_node):
        script.is_fully_parsed &= _is_supported_node(node) and _has_supported_whitespace(node, source)
        if node.type == "file_redirect":
            _add_redirect(node, script)
        elif tokens := _get_command_tokens(node):
            script.commands.append(SimpleCommand(tokens))
    script.is_fully_parsed &= bool(script.commands)
    return script


def _iter_nodes(root_node: "Node") -> Iterator["Node"]:
    stack = [root_node]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.named_children)


def _get_command_tokens(node: "Node") -> tuple[str, ...]:
    """Return the tokens of `node` if it is a command, else ().

    A variable assignment counts as a command, because it can change what a later command name resolves to.
    """
    if node.type in _COMMAND_NODE_TYPES:
        return tuple(_get_node_text(child) for child in node.children if not child.type.endswith("_redirect"))
    if node.type == "for_statement":
        return tuple(_get_node_text(child) for child in node.children if child.type not in (";", "do_group"))
    if node.type == "variable_assignment" and node.parent and node.parent.type not in _COMMAND_NODE_TYPES:
        return (_get_node_text(node),)
    return ()


def _add_redirect(node: "Node", script: ParsedScript) -> None:
    operator = "".join(child.type for child in node.children if not child.is_named)
    for destination in node.children_by_field_name("destination")[:1]:
        target = _unquote_token(_get_node_text(destination))
        is_descriptor = operator.endswith("&") and _FILE_DESCRIPTOR_PATTERN.fullmatch(target)
        if target not in _DEVICE_PATHS and not is_descriptor:
            (script.write_paths if ">" in operator else script.read_paths).append(target)


def _is_supported_node(node: "Node") -> bool:
    match node.type:
        case "word":
            return _WORD_PATTERN.fullmatch(_get_node_text(node)) is not None
        case "file_descriptor":
            return _get_node_text(node).isdecimal()
        case "command_name":
            return _PROGRAM_PATTERN.fullmatch(_get_node_text(node)) is not None
        case "expansion":
            return _VARIABLE_PATTERN.fullmatch(_get_node_text(node)) is not None
        case "string_content":
            return not re.search(r"`|\$[(\[{]|\\\n", _get_node_text(node))
        case "command_substitution":
            # Between backticks, bash removes backslashes before parsing, but the grammar does not.
            return not (_get_node_text(node).startswith("`") and re.search(r"[\\#'\"]", _get_node_text(node)))
        case "compound_statement":
            # The grammar also uses this node type for (( arithmetic )).
            return _get_node_text(node).split()[0] == "{"
        case "file_redirect":
            # The grammar parses arguments that follow a redirect as additional destinations.
            is_close_redirect = _get_node_text(node).split()[0].endswith("&-")
            return len(node.children_by_field_name("destination")) == (0 if is_close_redirect else 1)
        case _:
            return node.type in _SUPPORTED_NODE_TYPES


def _has_supported_whitespace(node: "Node", source: bytes) -> bool:
    if node.type == "string" or not (children := node.children):
        return True
    separator_pattern = _SPACE_OR_NEWLINE_PATTERN if node.type in _COMPOUND_NODE_TYPES else _SPACE_PATTERN
    gap_starts = [node.start_byte, *(child.end_byte for child in children)]
    gap_ends = [*(child.start_byte for child in children), node.end_byte]
    if any(child.type == "comment" and child.start_byte in gap_starts[1:] for child in children):
        return False
    return all(
        separator_pattern.fullmatch(source, gap_start, gap_end)
        for gap_start, gap_end in zip(gap_starts, gap_ends, strict=True)
    )


def _get_node_text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _unquote_token(token: str) -> str:
    try:
        return " ".join(shlex.split(token))
    except ValueError:
        return token
