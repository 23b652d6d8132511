"""The user that Postgres runs as. It refuses root, so root borrows another."""

import os
import pwd
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from history.errors import UnavailableError


@dataclass(frozen=True)
class Account:
    uid: int
    gid: int

    @classmethod
    def for_files(cls, *paths: Path) -> Self:
        """Ourselves; or for root, whoever owns one of these paths, else `postgres`, else `nobody`."""
        if os.geteuid() != 0:
            return cls(os.geteuid(), os.getegid())
        for path in paths:
            if path.exists() and (status := path.stat()).st_uid != 0:
                return cls(status.st_uid, status.st_gid)
        for name in ("postgres", "nobody"):
            try:
                entry = pwd.getpwnam(name)
            except KeyError:
                continue
            return cls(entry.pw_uid, entry.pw_gid)
        raise UnavailableError("Postgres cannot run as root, and there is no user `postgres` or `nobody`")

    @property
    def borrowed(self) -> bool:
        return self.uid != os.geteuid()

    def own(self, path: Path) -> None:
        if self.borrowed:
            os.chown(path, self.uid, self.gid, follow_symlinks=False)

    def process_options(self) -> dict[str, Any]:
        """Arguments for `subprocess` that run a program as this user, clear of our PG* and YKH_* settings."""
        libraries = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
        identity = {"user": self.uid, "group": self.gid, "extra_groups": []} if self.borrowed else {}
        return {"cwd": "/", "env": {"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC", **libraries}, **identity}
