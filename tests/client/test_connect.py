"""Opening a history, the forms of a time, and errors."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas
import pytest

import history
from history.db.embedded import PrivatePostgres
from tests.support.postgres import with_parameters
from tests.support.teams import ODD_USER, figures

BUSY = datetime(2026, 12, 25, 10, 44, 18, tzinfo=UTC)


def core_hours(past, **options):
    return figures(past.usage("cluster", resources="vcore", **options), "cluster", "amount")


def test_the_database_is_the_one_that_the_command_would_open(url, teams_url, monkeypatch, tmp_path):
    def clusters(*args):
        with history.connect(*args) as past:
            return [row["cluster"] for row in past.sql("select cluster from clusters order by 1")]

    (tmp_path / "config.toml").write_text(f'database = "{teams_url}"\n')
    monkeypatch.setenv("YKH_CONFIG", str(tmp_path / "config.toml"))
    assert clusters() == ["east", "west"]
    monkeypatch.setenv("YKH_DATABASE_URL", url)
    assert clusters() == ["default"]
    assert clusters(teams_url) == ["east", "west"]


def test_a_path_opens_the_private_database_there(url, tmp_path, monkeypatch):
    monkeypatch.setenv("YKH_DATABASE_URL", url)
    try:
        with history.connect(tmp_path) as by_path, history.connect(data_dir=str(tmp_path)) as by_name:
            assert by_path.apps().rows == by_name.apps().rows == []
    finally:
        PrivatePostgres(tmp_path).stop()


def test_a_cluster_is_chosen_once_or_for_one_question(teams_url):
    with history.connect(teams_url) as both, history.connect(teams_url, cluster="west") as west:
        assert core_hours(both) == {"east": 16, "west": 3}
        assert core_hours(west) == {"west": 3}
        assert core_hours(west, cluster="east") == {"east": 16}
        assert [row["cluster"] for row in west.status()] == ["west"]
        assert west.app("train").application["cluster"] == "west"
        assert [row["application_id"] for row in both.apps(users=ODD_USER)] == ["odd"]


@pytest.mark.parametrize(
    "at",
    [
        BUSY,
        BUSY.astimezone(ZoneInfo("America/Lima")),
        (BUSY + timedelta(hours=9)).replace(tzinfo=None),
        pandas.Timestamp(BUSY),
        "2026-12-25 19:44:18",
        "2026-12-25T10:44:18Z",
        int(BUSY.timestamp()),
        int(BUSY.timestamp()) * 10**9,
    ],
    ids=repr,
)
def test_a_time_has_many_forms(at, url):
    with history.connect(url, tz="Asia/Tokyo") as past:
        assert past.state("backtest", at=at)[0]["as_of"] == BUSY


def test_a_pandas_time_keeps_its_nanoseconds(past):
    (event,) = past.events(object="backtest", limit=1)
    exact = pandas.Timestamp(event["timestamp_ns"], tz="UTC")
    assert past.events(start=exact, end=exact + pandas.Timedelta(1)).rows == [event]


def test_the_zone_applies_to_dates_and_to_periods(teams_url):
    with history.connect(teams_url, cluster="east", tz=ZoneInfo("America/Sao_Paulo")) as past:
        assert core_hours(past, end=date(2026, 3, 2)) == {"east": 10}  # until 03:00 in UTC
        days = past.usage(step="day", resources="vcore")
        assert [round(row["amount"], 4) for row in days] == [10, 6]


def test_threads_may_share_a_history(past):
    ids = [row["id"] for row in past.apps(limit=8)]
    with ThreadPoolExecutor(4) as threads:
        assert [story.application["id"] for story in threads.map(past.app, ids)] == ids


@pytest.mark.parametrize(
    ("ask", "error", "cause"),
    [
        (lambda past: past.usage("colour"), "BadInputError", "choose from"),
        (lambda past: past.usage(filters={"colour": "red"}), "BadInputError", "colour"),
        (lambda past: past.usage(step="often"), "BadInputError", "as a step"),
        (lambda past: past.usage(prices="no/such/file"), "BadInputError", "no/such/file"),
        (lambda past: past.report("costs"), "BadInputError", "choose from"),
        (lambda past: past.apps(start="2030", end="2020"), "BadInputError", "reversed"),
        (lambda past: past.apps(at="soon"), "BadInputError", "cannot read 'soon'"),
        (lambda past: past.apps(at=True), "BadInputError", "not a time"),
        (lambda past: past.apps(at=pandas.NaT), "BadInputError", "not a time"),
        (lambda past: past.apps(cluster="north"), "NotFoundError", "choose from default"),
        (lambda past: past.app("nothing"), "NotFoundError", "'nothing'"),
        (lambda past: past.app("nightly-report"), "AmbiguousError", "fits 2"),
        (lambda past: past.status("moods"), "BadInputError", "choose from gaps"),
        (lambda past: past.sql("select nonsense"), "BadInputError", "nonsense"),
        (lambda past: past.sql("delete from history_store.events"), "HistoryError", "only reads"),
    ],
)
def test_bad_input_raises_a_public_error_that_names_its_cause(ask, error, cause, past):
    with pytest.raises(getattr(history, error), match=cause):
        ask(past)
    assert len(past.partitions()) == 2


def test_what_cannot_be_opened_says_why(url):
    with pytest.raises(history.UnavailableError, match="does not exist"):
        history.connect(with_parameters(url, dbname="none"))
    with pytest.raises(history.BadInputError, match="not a Postgres URL"):
        history.connect("history.db")
    with pytest.raises(history.BadInputError, match="unknown time zone"):
        history.connect(url, tz="Mars")


def test_a_time_limit_ends_a_slow_question(url):
    with (
        history.connect(url, time_limit=0.05) as past,
        pytest.raises(history.RefusedError, match="longer than its limit"),
    ):
        past.sql("select pg_sleep(60)")


def test_the_package_imports_nothing_heavy_until_it_is_used():
    code = (
        "import history, sys; assert 'sqlalchemy' not in sys.modules; "
        "from history import *; assert connect and 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    with pytest.raises(AttributeError):
        history.nonsense  # noqa: B018
