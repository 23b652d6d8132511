"""Installs conda-forge's Postgres: `python -m history.db.embedded.conda PREFIX MAJOR`."""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

import rattler


async def install(prefix: Path, major: int) -> None:
    with tempfile.TemporaryDirectory(dir=prefix.parent, prefix="download-") as cache:
        records = await rattler.solve(
            ["conda-forge"],
            [f"postgresql {major}.*"],
            gateway=rattler.Gateway(cache_dir=Path(cache, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=Path(cache, "packages"), show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(install(Path(sys.argv[1]), int(sys.argv[2])))
    except Exception as error:
        sys.exit(str(error))
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
