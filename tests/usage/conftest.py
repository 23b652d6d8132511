import pytest


@pytest.fixture(scope="session")
def usage(teams_url, call_cli):
    return lambda *options: call_cli("usage", "--database", teams_url, "--format", "json", *options)
