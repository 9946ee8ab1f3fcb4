"""Detection of protected paths: files that make other programs run code, or that grant permissions."""

from itertools import pairwise
from pathlib import Path

from workbench.security.secret_files import compile_globs, split_normalized_path

_PROTECTED_NAME_GLOBS = """
    .git .hg .svn .jj .gitconfig .gitmodules .githooks .husky
    .pre-commit-config.yaml lefthook.yml .lefthook.yml
    .mcp.json .claude .claude.json .codex .cursor .gemini .vscode .idea .zed .devcontainer *.code-workspace
    .envrc .bashrc .bash_profile .bash_login .profile .zshrc .zshenv .zprofile .exrc .nvim.lua .dir-locals.el
    .npmrc .yarnrc .yarnrc.yml .ssh .gitlab-ci.yml
"""
_PROTECTED_COMPONENT_PAIRS = ((".github", "workflows"), (".cargo", "config.toml"), (".config", "autostart"))
_PROTECTED_NAME_PATTERN = compile_globs(_PROTECTED_NAME_GLOBS)

_registered_paths: set[str] = set()


def is_protected_path(path: str) -> bool:
    """Return whether any component of `path`, or pair of adjacent components, has a protected name."""
    parts = split_normalized_path(path)
    has_protected_name = any(map(_PROTECTED_NAME_PATTERN.match, parts))
    return has_protected_name or any(pair in _PROTECTED_COMPONENT_PAIRS for pair in pairwise(parts))


def register_protected_path(path: Path) -> None:
    """Mark `path`, a file that Workbench executes (such as a tools file), as protected in this process."""
    _registered_paths.add(path.resolve().as_posix().casefold())


def is_registered_protected_path(absolute_path: str) -> bool:
    """Return whether `absolute_path`, in resolved POSIX form, was passed to `register_protected_path`."""
    return absolute_path.casefold() in _registered_paths


def is_in_git_directory(path: str) -> bool:
    """Return whether any component of `path` is `.git`."""
    # The substring test is much faster and rejects most paths.
    return ".git" in path.casefold() and ".git" in split_normalized_path(path)
