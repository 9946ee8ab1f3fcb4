"""Name-based detection of files that usually contain secrets."""

import fnmatch
import re

SECRET_DIRECTORY_NAMES = (".ssh", ".gnupg", ".aws", ".azure", ".kube", ".password-store")
SECRET_FILE_GLOBS = """
    .env .env.* .env-* .env_* *.env .envrc .dev.vars
    id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx *.keyring
    .netrc _netrc .npmrc .pypirc .pgpass .my.cnf .htpasswd .git-credentials .vault-token
    credentials credentials.json .credentials.json credentials.toml *_credentials.json
    client_secret*.json service-account*.json service_account*.json
    secrets.json secrets.toml secrets.yaml secrets.yml .secrets *.tfvars *.tfstate *.tfstate.backup
"""
NON_SECRET_SUFFIXES = (".example", ".sample", ".template", ".dist", ".pub")


def compile_globs(globs: str) -> re.Pattern[str]:
    """Compile whitespace-separated `globs` into a pattern that matches any of them."""
    return re.compile("|".join(map(fnmatch.translate, globs.split())))


_SECRET_FILE_PATTERN = compile_globs(SECRET_FILE_GLOBS)


def is_secret_path(path: str) -> bool:
    """Return whether the file name or a directory name in `path` indicates a secret file."""
    parts = split_normalized_path(path)
    if parts[-1].endswith(NON_SECRET_SUFFIXES):
        return False
    return (
        _SECRET_FILE_PATTERN.match(parts[-1]) is not None
        or any(part in SECRET_DIRECTORY_NAMES for part in parts)
        or parts[-2:] == [".docker", "config.json"]
    )


def split_normalized_path(path: str) -> list[str]:
    """Split `path` into components, normalised as by the most lenient file system.

    For example, Windows treats `.GIT.` and `.git::$DATA` as `.git`.
    """
    return [part.partition(":")[0].rstrip(". ") for part in path.casefold().replace("\\", "/").split("/")]
