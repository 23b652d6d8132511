import pytest

from history.db.connect import open_engine
from tests.support.teams import store_teams


@pytest.fixture(scope="session")
def teams_url(new_database):
    url = new_database()
    engine = open_engine(url)
    store_teams(engine)
    engine.dispose()
    return url


@pytest.fixture(scope="session")
def usage(teams_url, call_cli):
    return lambda *options: call_cli("usage", "--database", teams_url, "--format", "json", *options)
