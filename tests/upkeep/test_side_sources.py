"""Nothing becomes final unasked while Kubernetes or Prometheus may still tell more of it."""

import pytest

from history.db.connect import open_engine
from history.log.side_streams import Gap, SideAppender
from history.times import to_datetime
from tests.support.kubernetes import life
from tests.support.postgres import execute
from tests.support.script import SECOND, T0
from tests.upkeep.sites import TEAM_ML, Site, at, begin, job, observe, pod

CLOSE, PRUNE = ("billing", "close", "2026-09"), ("prune", "--keep-pods", "2026-11-01")
ML = {"labels": {"team": "ml"}}


def ns(day):
    return T0 + at(day) * SECOND


@pytest.fixture
def site(postgres, tmp_path):
    """Two pods of 100 core-hours. Kubernetes has told only of the first."""

    def fill(url):
        site, script = Site(url, tmp_path), job(job(begin(), "a", "2026-09-02", 100), "b", "2026-09-20", 100)
        site.load(observe(script, "2026-11-19", "2026-11-20"), pod("a-pod", "2026-09-02", **ML))
        site.apply(TEAM_ML)

    url = postgres.filled(__name__, fill)
    yield Site(url, tmp_path)
    postgres.drop(url)


def describe_the_second(site):
    return site.attempt("import", site.objects([pod("b-pod", "2026-09-20", **ML)]))


def followed_until(site, source, day, error=None):
    row = "INSERT INTO history_store.side_followers VALUES (1, %s, 'https://localhost', %s, %s)"
    execute(site.url, row, [source, day and to_datetime(ns(day)), error])


@pytest.mark.parametrize(
    ("source", "day", "error"),
    [
        ("kubernetes", None, "refused"),
        ("kubernetes", "2026-09-30", None),
        ("prometheus", "2026-09-10", "413"),
    ],
)
def test_close_asks_while_a_source_is_short_of_the_months_end(site, source, day, error):
    describe_the_second(site).ok()
    followed_until(site, source, day, error)
    assert f"{source.title()} of cluster default has" in site.attempt(*CLOSE).error()
    assert ("Kubernetes" in site.run("usage", "--by", "team").stderr) == (source == "kubernetes")
    assert ("Kubernetes" in site.run(*CLOSE, "--yes").stderr) == (source == "kubernetes")


def test_a_source_that_failed_only_after_the_month_holds_up_nothing(site):
    describe_the_second(site).ok()
    followed_until(site, "kubernetes", "2026-11-02", "refused")
    assert "Kubernetes" not in site.run(*CLOSE).stderr + site.run(*PRUNE).stderr
    assert site.status()["pods_from"].startswith("2026-11-01")


def test_close_asks_over_a_gap_and_when_the_files_end_early(site):
    assert "labels are missing for 1 later pod" in site.attempt(*CLOSE).error()
    describe_the_second(site).ok()
    engine = open_engine(site.url)
    with engine.connect() as connection:
        gap = Gap("pods", ns("2026-09-10"), ns("2026-09-12"), "version_expired")
        SideAppender(connection, 1, "kubernetes", "a context").append(gaps=[gap])
    engine.dispose()
    assert "gaps between 2026-09-10" in site.attempt(*CLOSE).error()
    assert "gaps" in site.run("usage", "--from", "2026-09-11").stderr
    assert "gaps" not in site.run("usage", "--from", "2026-09-13").stderr


def test_prune_keeps_the_pods_that_kubernetes_has_not_reached(site):
    followed_until(site, "kubernetes", "2026-09-15", "refused")
    assert "Later pods are kept" in site.run(*PRUNE).stderr
    assert site.status()["pods_from"].startswith("2026-09-15")
    describe_the_second(site).ok()
    assert site.core_hours("team") == {"ml": 200}

    site.run(*PRUNE, "--retired", "kubernetes", "--dry-run")
    assert site.status()["kubernetes_error"] == "refused"
    site.run(*PRUNE, "--retired", "kubernetes")
    assert site.status()["pods_from"].startswith("2026-11-01")


def test_an_import_says_what_it_leaves_out_of_pruned_pods(site):
    assert "labels are missing" in site.run(*PRUNE).stderr
    for _ in range(2):
        assert "can no longer change" in describe_the_second(site).error()
    states = [*life("b-pod", at("2026-09-20"), at("2026-09-24"), **ML), pod("new", "2026-11-10")]
    result = site.run("import", site.objects(states))
    assert "left out 3 Kubernetes states" in result.stderr
    assert "1 Kubernetes state," in result.stdout
    assert site.ask("sql", "SELECT allocation_key FROM history.kubernetes_pods") == [
        {"allocation_key": "new"}
    ]
