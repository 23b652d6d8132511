"""Finds Postgres's programs on this machine, or installs conda-forge's."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from history.db.embedded import locks
from history.db.embedded.account import Account
from history.errors import UnavailableError
from history.settings import APPLICATION

OLDEST_MAJOR = 15
NEWEST_MAJOR = 18

_SYSTEM_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql@*/bin",
    "usr/local/opt/postgresql@*/bin",
)
_INSTALL_SECONDS = 1800


def find_programs(account: Account, major: int | None) -> Path:
    """The folder of `initdb` and `postgres`, of the given version if the data demands one."""
    wanted = [major] if major else range(OLDEST_MAJOR, NEWEST_MAJOR + 1)
    for folder in _candidates():
        if _major(folder, account) in wanted:
            return folder
    return install(account, major or NEWEST_MAJOR)


def _candidates() -> Iterator[Path]:
    for entry in os.get_exec_path():
        if initdb := shutil.which("initdb", path=entry):
            yield Path(initdb).resolve().parent
    for pattern in _SYSTEM_FOLDERS:
        yield from sorted(Path("/").glob(pattern), reverse=True)
    for marker in sorted(_prefixes().glob("postgres-*/installed"), reverse=True):
        yield marker.with_name("bin")


def _major(folder: Path, account: Account) -> int | None:
    """None unless the programs are there and this user can run them."""
    command = [str(folder / "postgres"), "--version"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, **account.process_options())
    except OSError:
        return None
    match = re.search(r"\(PostgreSQL\) (\d+)", answer.stdout)
    return int(match[1]) if match and (folder / "initdb").exists() else None


def _prefixes() -> Path:
    """An installation cannot be moved, and the user that root borrows cannot enter root's home."""
    if os.geteuid() == 0:
        return platformdirs.site_cache_path(APPLICATION)
    return platformdirs.user_cache_path(APPLICATION)


def install(account: Account, major: int) -> Path:
    prefix = _prefixes() / f"postgres-{major}"
    marker = prefix / "installed"
    advice = f"install Postgres {major} yourself, or name a server with --database"
    umask = os.umask(0o022)  # a borrowed user must be able to read it
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        # Commands with different data folders share the installation.
        with locks.open_lock(prefix.parent / "install.lock") as lock:
            if not locks.take(lock, _INSTALL_SECONDS):
                raise TimeoutError("another command is still installing it")
            if not marker.exists():
                print(f"Installing Postgres {major} from conda-forge in {prefix}, once.", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                _download(prefix, major)
                marker.touch()
    except Exception as error:
        cause = " ".join(str(error).split())
        raise UnavailableError(f"cannot install Postgres from conda-forge ({cause}): {advice}") from error
    finally:
        os.umask(umask)
    if _major(prefix / "bin", account) != major:
        raise UnavailableError(f"the Postgres in {prefix} does not run here: {advice}")
    return prefix / "bin"


def _download(prefix: Path, major: int) -> None:
    """In a process of its own: rattler needs an event loop, and leaves threads and memory behind."""
    command = [sys.executable, "-P", "-m", "history.db.embedded.conda", str(prefix), f"postgresql {major}.*"]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr.strip()[-500:])
