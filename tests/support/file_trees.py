"""Creates and inspects directory trees."""

import os
import stat


def create_files(directory, files):
    """Write `files`, which maps relative paths to text or bytes. Files with a shebang are made executable."""
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data := content.encode() if isinstance(content, str) else content)
        if data.startswith(b"#!"):
            path.chmod(0o755)


def snapshot_tree(directory):
    """Return a dict from each relative path to its mode string and its bytes, symlink target or None."""
    entries = {}
    for parent, subdirectories, files in os.walk(directory):
        for path in (directory / parent / name for name in subdirectories + files):
            mode = path.lstat().st_mode
            entries[path.relative_to(directory).as_posix()] = (stat.filemode(mode), _read_entry(path, mode))
    return entries


def _read_entry(path, mode):
    if stat.S_ISLNK(mode):
        return path.readlink()
    return path.read_bytes() if stat.S_ISREG(mode) else None


def find_files_containing(secret, directory):
    """Return the files under `directory` whose bytes contain `secret`."""
    return [path for path in directory.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
