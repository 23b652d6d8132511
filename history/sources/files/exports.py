"""Telling an export from other input, without pyarrow."""

import re
from pathlib import Path

MANIFEST = "manifest.json"
FORMAT = "yunikorn-history-export"

_HEAD_BYTES = 4096


def export_at(path: Path | str) -> str | None:
    """The export that a path names, by its folder, its manifest or its S3 address; or else None."""
    if re.match(r"s3a?:/", str(path), re.IGNORECASE):
        return str(path)
    folder = Path(path).parent if Path(path).name == MANIFEST else Path(path)
    if not (folder / MANIFEST).is_file():
        return None
    with (folder / MANIFEST).open("rb") as file:
        return str(folder) if FORMAT.encode() in file.read(_HEAD_BYTES) else None
