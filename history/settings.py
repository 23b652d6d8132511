"""Where settings live when no flag gives them: the TOML file, default folders and UHS's variables."""

import os
import tomllib
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import platformdirs

from history.errors import BadInputError

APPLICATION = "yunikorn-history"

_UHS_DATABASE = {
    "host": "UHS_DB_HOST",
    "port": "UHS_DB_PORT",
    "dbname": "UHS_DB_DBNAME",
    "user": "UHS_DB_USER",
    "password": "UHS_DB_PASSWORD",
    "sslmode": "UHS_DB_SSLMODE",
}


def default_data_dir() -> Path:
    return platformdirs.user_data_path(APPLICATION)


def default_config_file() -> Path:
    return platformdirs.user_config_path(APPLICATION) / "config.toml"


def read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadInputError(f"cannot read the settings file {path}: {error.strerror}") from None
    except ValueError as error:
        raise BadInputError(f"the settings file {path} is not valid TOML: {error}") from None


def uhs_database_url() -> str | None:
    """The database that Unicorn History Server's variables name, if they name one."""
    parts = {key: value for key, name in _UHS_DATABASE.items() if (value := os.environ.get(name))}
    return f"postgresql://?{urlencode(parts, quote_via=quote)}" if "host" in parts else None


def uhs_scheduler_url() -> str | None:
    """The scheduler that Unicorn History Server's variables name, if they name one."""
    host = os.environ.get("UHS_YUNIKORN_HOST")
    if not host:
        return None
    secure = os.environ.get("UHS_YUNIKORN_SECURE", "").lower() in ("1", "t", "true")
    if ":" in host and not host.startswith("["):
        host = f"[{host}]"
    return f"{'https' if secure else 'http'}://{host}:{os.environ.get('UHS_YUNIKORN_PORT') or 9080}"
