"""However the facts arrive, the tables come out the same."""

import random

import pytest

from history.ingest.importer import import_facts
from history.log.facts.types import Event, Observation, Resume
from history.projections.runner import rebuild
from history.projections.verify import verify
from tests.support import cli
from tests.support.figures import figures
from tests.support.script import importing, store
from tests.support.tables import derived_rows, facts_of, rows

STORIES = (*cli.STORIES, "k8s-story/run-*")
IDS = " UNION ALL ".join(
    f"SELECT id FROM history.{view}" for view in ("partitions", "queues", "nodes", "applications")
)


def ids(engine):
    return {id for (id,) in rows(engine, IDS)}


def piece(facts, start, end):
    """A stretch of a recording, as a file that was cut out of it without its header."""
    first = next(fact for fact in facts[start:end] if isinstance(fact, Event | Resume))
    return facts[start:end] if isinstance(first, Resume) else [Resume(first.timestamp_ns), *facts[start:end]]


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "story"), list(enumerate(STORIES, 1)))
@pytest.mark.sample("*-stock-1.8-story")
def test_any_batches_and_restarts_of_the_writer(story, seed, engine, story_engine):
    facts, chance = facts_of(story), random.Random(seed)
    done = 0
    while done < len(facts):
        with importing(engine, "default") as writer:
            for _ in range(chance.randint(1, 4)):
                size = chance.choice([1, 1, 2, 3, 7, 30, 200])
                size += isinstance(facts[min(done + size, len(facts)) - 1], Resume)
                writer.append(facts[done : done + size])
                done += size
    assert derived_rows(engine) == derived_rows(story_engine(story))


@pytest.mark.parametrize("story", STORIES)
@pytest.mark.sample("k8s-story*")
def test_a_repeated_import_and_a_rebuild(story, engine, story_engine):
    expected = derived_rows(story_engine(story))
    store(engine, facts_of(story))
    again = store(engine, facts_of(story), batch=211)
    assert (again.new_events, again.dumps, again.refolded) == (0, 0, False)
    assert derived_rows(engine) == expected
    rebuild(engine, "default")
    assert derived_rows(engine) == expected
    assert rows(engine, "SELECT * FROM history_store.revisions") == []


@pytest.mark.parametrize(("seed", "story"), list(enumerate(STORIES, 1)))
@pytest.mark.sample("*-fork-story")
def test_overlapping_pieces_in_any_order(story, seed, engine, story_engine):
    facts, chance = facts_of(story), random.Random(seed)
    cuts = [0, *sorted(chance.sample(range(20, len(facts) - 200), 3)), len(facts)]
    pieces = [piece(facts, start, end + 30) for start, end in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
    chance.shuffle(pieces)
    shown = set()
    for part in pieces:
        store(engine, part)
        shown |= ids(engine)
    assert figures(engine) == figures(story_engine(story))
    assert shown <= ids(engine) | {
        alias for (alias,) in rows(engine, "SELECT alias FROM history_store.aliases")
    }
    assert verify(engine, "default") == []


@pytest.mark.parametrize("story", ["fork-story", "stock-1.8-story"])
def test_the_id_shown_first_stays_when_an_older_run_joins_two_objects(story, engine, story_engine):
    store(engine, facts_of(f"{story}/run-2"))
    shown = ids(engine)
    assert store(engine, facts_of(f"{story}/run-1")).refolded
    assert figures(engine) == figures(story_engine(story))
    assert shown <= ids(engine)
    aliases = dict(rows(engine, "SELECT alias, id FROM history_store.aliases"))
    assert ids(story_engine(story)) <= ids(engine) | aliases.keys()
    assert set(aliases.values()) <= ids(engine)
    before = derived_rows(engine)
    rebuild(engine, "default")
    assert derived_rows(engine) == before


@pytest.mark.parametrize("story", STORIES)
def test_dumps_that_come_after_their_events(story, engine, story_engine):
    facts = facts_of(story)
    store(engine, [fact for fact in facts if not isinstance(fact, Observation)])
    shown = ids(engine)
    store(engine, [fact for fact in facts if isinstance(fact, Observation)])
    assert figures(engine) == figures(story_engine(story))
    assert ids(engine) == shown


def test_a_hole_is_a_gap_until_it_is_filled(engine, story_engine):
    facts = facts_of("stock-1.5-story")
    store(engine, piece(facts, 0, 700))
    store(engine, piece(facts, 1500, len(facts)))
    [(first, last, reason)] = rows(engine, "SELECT start_ns, end_ns, reason FROM history_store.gaps")
    assert reason == "not_recorded"
    store(engine, piece(facts, 650, 1100))
    [(start_ns, end_ns)] = rows(engine, "SELECT start_ns, end_ns FROM history_store.gaps")
    assert first < start_ns < end_ns == last
    store(engine, facts)
    assert figures(engine) == figures(story_engine("stock-1.5-story"))


@pytest.mark.parametrize("cut", [3])
def test_a_piece_that_starts_inside_the_first_queue_tree_is_no_restart(cut, engine, story_engine):
    facts = facts_of("fork-story")
    store(engine, piece(facts, cut, len(facts)))
    store(engine, facts[:cut])
    assert figures(engine) == figures(story_engine("fork-story"))


def test_kubernetes_facts_that_are_projected_while_more_are_read(engine, story_engine, monkeypatch):
    monkeypatch.setattr("history.ingest.writer._BULK_SIDE_FACTS", 400)
    described = []

    def facts():
        for fact in facts_of("k8s-story"):
            if isinstance(fact, Event) and not described:
                described.extend(rows(engine, "SELECT count(*) FROM history.kubernetes_pods")[0])
            yield fact

    import_facts(engine, "default", facts(), batch_facts=500)
    assert described[0] > 0
    assert figures(engine) == figures(story_engine("k8s-story"))
    assert verify(engine, "default") == []
