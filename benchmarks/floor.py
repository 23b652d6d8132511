"""The least that an importer could do: parse every line and its snapshot, and COPY a narrow row for it."""

import sys
from pathlib import Path

import orjson
import psycopg


def main(url: str, *files: str) -> None:
    with psycopg.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute(
            "CREATE TABLE floor (at bigint, type int, change int, detail int, object text, reference text)"
        )
        with cursor.copy("COPY floor FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(["int8", "int4", "int4", "int4", "text", "text"])
            for file in files:
                with Path(file).open("rb", buffering=2**17) as lines:
                    for line in lines:
                        get = orjson.loads(line).get
                        if state := get("state"):
                            orjson.loads(state)
                        if at := get("timestampNano"):
                            change, detail = get("eventChangeType"), get("eventChangeDetail")
                            copy.write_row(
                                (at, get("type"), change, detail, get("objectID"), get("referenceID"))
                            )


if __name__ == "__main__":
    main(*sys.argv[1:])
