"""Requests made up from the OpenAPI document get no 5xx, and answers that fit the document."""

import re
import sys
from pathlib import Path

from tests.api.servers import threaded_server
from tests.support.cli import environment
from tests.support.tools import output_of

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
#: Made-up names would nearly all end at a 404, before any query.
REAL_NAMES = """
[parameters]
"query.cluster" = "stock"
"path.id" = "backtest"
"path.partition_id" = "default"
"path.queue_id" = "root.research.ml"
"""


def fuzz(client, folder, method, examples):
    """How many operations were tested."""
    report = output_of(
        *(Path(sys.executable).with_name("schemathesis"), "run", client.base_url.join("/api/openapi.json")),
        *("--include-method", method, "--phases", "fuzzing", "--checks", CHECKS, "--max-examples", examples),
        *("--seed", 1, "--generation-database", "none", "--suppress-health-check", "all"),
        *("--request-timeout", 120, "--no-color"),
        cwd=folder,
        env=environment({"NO_PROXY": "127.0.0.1"}),
    )
    return int(re.search(r"Tested: (\d+)", report)[1])


def test_reading(api, openapi, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(REAL_NAMES)
    assert fuzz(api, tmp_path, "GET", 10) == sum("get" in item for item in openapi["paths"].values())


def test_writing(engine, tmp_path):
    with threaded_server(engine, write_engine=engine) as client:
        assert fuzz(client, tmp_path, "POST", 20) == 1
