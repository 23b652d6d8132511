"""A statement names the pods whose devices are in no size, and names them only to their own team."""

from history.billing.month_statement import bill_of
from history.billing.statements import remarks
from history.queries.core.reader import Reader
from history.times import format_time
from tests.support.cli import call_cli
from tests.support.kubernetes import container, fact, pod
from tests.support.script import T0, Script, store

MONTH = format_time(T0)[:7]
MODEL = """
currency = "USD"
price = [{ resource = "vcore", per_hour = 1 }]
team = [{ name = "a", match = [{ queue = "root.a" }] }, { name = "b", match = [{ queue = "root.b" }] }]
"""


def test_a_statement_names_the_pods_that_had_claims(engine, database_url, tmp_path):
    script, told = Script().start(), []
    for key, queue in (("gpu-a", "root.a"), ("plain", "root.a"), ("gpu-b", "root.b")):
        script.submit(key, queue)
        script.run(key, key)
        told.append(pod(key, "Running", container(), name=key))
        told[-1]["spec"]["resourceClaims"] = [{"name": "gpu"}] * key.startswith("gpu")
    script.at(40 * 86400).heartbeat()
    store(engine, [*script.take(), *map(fact, told)])
    (tmp_path / "costs.toml").write_text(MODEL)

    def said(*words):
        result = call_cli("billing", *words, "--database", database_url).ok()
        return " ".join((result.stdout + result.stderr).split())

    said("apply", tmp_path / "costs.toml")
    for is_closed in (False, True):
        if is_closed:
            said("close", MONTH, "--yes")
        whole, own = said("statement", MONTH), said("statement", MONTH, "--team", "a")
        assert "1 pod of a claimed devices" in own
        assert ("ml/gpu-a" in whole, "ml/gpu-b" in whole, "ml/plain" in whole) == (True, True, False)
        with engine.connect() as connection:
            told_to_team = " ".join(remarks(bill_of(Reader(connection, teams=frozenset({"a"})), MONTH)))
        assert [("ml/gpu-a" in each, "ml/gpu-b" in each) for each in (own, told_to_team)] == [
            (True, False)
        ] * 2
