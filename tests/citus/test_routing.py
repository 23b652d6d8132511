"""Citus is not in CI, so plain Postgres tells here which statements it would refuse."""

import pytest
from sqlalchemy import select

from history.db.schema import applications, queues
from tests.citus.questions import COMMANDS, fill
from tests.citus.routing import unroutable_statements
from tests.support.cli import call_cli


@pytest.fixture(autouse=True)
def _on_plain_postgres(postgres):
    if postgres.distribute:
        pytest.skip("Citus itself refuses such statements")


def test_a_subquery_that_takes_the_cluster_from_its_outer_row_is_found(engine):
    def asking(cluster_id):
        its = (applications.c.cluster_id == cluster_id, applications.c.queue_id == queues.c.id)
        return select(select(applications.c.name).where(*its).scalar_subquery()).where(
            queues.c.cluster_id == 1
        )

    with unroutable_statements() as found, engine.connect() as connection:
        connection.execute(asking(1))
        assert found == {}
        connection.execute(asking(queues.c.cluster_id))
    assert list(found.values()) == [["applications"]]


def test_every_statement_about_one_cluster_names_it_for_each_table(database_url, tmp_path):
    with unroutable_statements() as found:
        fill(database_url, tmp_path)
        for command in COMMANDS:
            call_cli(*command.format(cluster="east").split(), "--database", database_url).ok()
    assert found == {}
