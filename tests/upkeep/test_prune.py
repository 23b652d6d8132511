"""`prune` removes detail, and changes no answer that it keeps."""

import signal

from history.db.connect import open_engine
from history.queries.core.reader import reading
from history.queries.objects.applications import apps
from tests.support.kubernetes import owned_by
from tests.support.postgres import execute
from tests.upkeep.pauses import paused
from tests.upkeep.prometheus import collect
from tests.upkeep.sites import (
    TEAM_ML,
    at,
    begin,
    gang_pod,
    job,
    observe,
    pod,
    require,
    start_job,
)


def test_a_stopped_prune_leaves_the_past_open(site):
    script = job(begin(), "a", "2026-09-02", 1)
    site.load(script)
    late = site.events(job(script, "late", "2026-09-10", 10))
    site.load(observe(job(script, "b", "2026-10-20", 1), "2026-11-02"))
    with paused(site, ("prune", "--keep-events", "2026-10-01"), "storing a checkpoint") as prune:
        prune.send_signal(signal.SIGINT)
        prune.wait(60)
    require(site.status()["events_from"] is None, "the prune was not stopped")

    site.attempt("import", late).ok()
    assert site.core_hours() == {"default": 12}
    (imported,) = (row["id"] for row in site.ask("imports") if row["origin"].endswith(late.name))
    site.attempt("retract", imported, "--yes").ok()
    assert site.core_hours() == {"default": 2}


def test_a_placeholder_keeps_its_team_when_its_gangs_pod_is_pruned(site):
    script, start = begin(), "2026-09-30T23:00"
    start_job(script, "gang", start)
    script.run("gang", "placeholder", placeholder=True)
    script.at(at(start, 0.5)).release("gang", "gang-pod")
    script.at(at(start, 2)).release("gang", "placeholder", 502)
    script.complete("gang")
    pods = gang_pod("gang-pod", start, {"team": "ml"}), gang_pod("placeholder", start)
    site.load(observe(script, "2026-11-19", "2026-11-20"), *pods)
    site.apply(TEAM_ML)
    site.run("billing", "close", "2026-09", "--yes")
    require(site.core_hours("team") == {"ml": 2.5}, "the placeholder is not its gang's team's")

    site.run("prune", "--keep-pods", "2026-10-01")
    assert site.core_hours("team") == {"ml": 2.5}
    assert "adjustment" not in {line["charge"] for line in site.ask("billing", "statement", "2026-10")}
    site.attempt("verify").ok()
    site.run("prune", "--keep-pods", "2026-10-01T00:30")
    site.run("rebuild")
    assert site.core_hours("team") == {"ml": 2.5}
    assert [row["allocation_key"] for row in site.ask("pods", "--from", "2026-10-01T00:30")] == [
        "placeholder"
    ]


def test_a_pruned_job_that_failed_still_decides_its_applications_result(site):
    script, day = begin(), "2026-09-10"
    start_job(script, "app", day)
    script.run("app", "bad")
    script.at(at(day, 1)).release("app", "bad")
    first = site.events(observe(script, "2026-09-20", "2026-09-21"))
    script.at(at("2026-09-22")).complete("app")
    last = site.events(script)
    phases = {"bad": "Failed", "app-pod": "Succeeded"}
    pods = site.objects(pod(key, day, phase, **owned_by("Job", key)) for key, phase in phases.items())
    for cluster in ("kept", "pruned"):
        site.run("import", first, pods, "--cluster", cluster)
        if cluster == "pruned":
            site.run("prune", "--keep-pods", "2026-09-15", "--cluster", cluster)
        site.run("import", last, "--cluster", cluster)
    results = {row["cluster"]: row["result"] for row in site.ask("apps")}
    require(results["kept"] == "failed", results)
    assert results["pruned"] == "failed"


def test_verify_passes_after_a_prune_of_measured_use(site):
    start = "2026-09-30T22:00"
    site.load(observe(job(begin(), "a", start, 4), *(f"2026-10-{day:02}" for day in range(2, 20))))
    half_a_core = {time: (time - at(start)) / 2 for time in range(at(start), at(start, 4) + 1, 60)}
    labels = {"namespace": "ml", "pod": "a", "pod_uid": "a-pod", "container": "main"}
    collect(site, "cpu", [(labels, half_a_core)])
    site.run("rebuild")  # sums up the days, as `serve` does by itself
    site.run("verify")
    used = [round(row["used"], 4) for row in site.ask("report", "efficiency", "--resource", "vcore")]
    require(used == [2], used)

    site.run("prune", "--keep-pods", "2026-10-01")
    verified = site.attempt("verify")
    assert verified.returncode == 0, verified.stdout


def test_a_prune_gives_way_to_older_history_that_is_imported_meanwhile(site):
    script = job(begin(), "a", "2026-09-02", 1)
    site.load(script)
    late = site.events(job(script, "late", "2026-09-10", 10))
    site.load(observe(job(script, "b", "2026-10-20", 1), "2026-11-02"))
    with paused(site, ("prune", "--keep-pods", "2026-10-01"), "storing a checkpoint") as prune:
        assert "left out" not in site.run("import", late).stderr
    assert (prune.returncode, site.status()["pods_from"]) == (1, None)
    site.run("prune", "--keep-pods", "2026-10-01")
    assert site.core_hours() == {"default": 12}


def seen_by(site, team):
    engine = open_engine(site.url)
    with reading(engine, teams=frozenset([team])) as reader:
        names = {row["application_id"] for row in apps(reader)}
    engine.dispose()
    return names


def test_a_team_sees_its_applications_after_their_pods_are_pruned(site):
    script = job(job(begin(), "ours", "2026-09-02", 1), "theirs", "2026-09-03", 1, "root.b")
    labels = {"team": "ml", "tier": "gold"}
    site.load(observe(script, "2026-10-20", "2026-10-21"), pod("ours-pod", "2026-09-02", labels=labels))
    others = '[[team]]\nname = "b"\nmatch = [{ queue = "root.b" }]\n[[team]]\nname = "rest"\nmatch = [{}]\n'
    site.apply(TEAM_ML + others)
    site.run("prune", "--keep-pods", "2026-10-01")
    assert [seen_by(site, team) for team in ("ml", "b", "rest")] == [{"ours"}, {"theirs"}, set()]
    assert "may miss" in site.run("apps", "--node", "n1").stderr

    site.apply(TEAM_ML.replace('team = "ml"', 'tier = "gold"') + others)  # a label that was not kept
    assert [seen_by(site, team) for team in ("ml", "b", "rest")] == [set(), {"theirs"}, set()]
    site.apply(TEAM_ML + others)
    assert seen_by(site, "ml") == {"ours"}

    execute(site.url, "DELETE FROM history_store.pruned_keys")  # as release 2 left it
    site.run("rebuild")
    assert [seen_by(site, team) for team in ("ml", "b", "rest")] == [set(), {"theirs"}, set()]


def test_an_application_that_never_ends_keeps_few_of_its_pruned_pods(site):
    script, name, told = begin(), "yunikorn-ml-autogen", []
    start_job(script, name, "2026-09-02")
    for day in range(3, 23):
        start, key = f"2026-09-{day:02}", f"job-{day}"
        script.at(at(start)).run(name, key)
        script.at(at(start, 1)).release(name, key)
        phase = "Failed" if day == 5 else "Succeeded"
        told.append(pod(key, start, phase, **owned_by("Job", f"nightly-{29_000_000 + day}")))
    site.load(observe(script, "2026-10-20", "2026-10-21"), *told)
    for cutoff in ("2026-09-10", "2026-10-01"):
        site.run("prune", "--keep-pods", cutoff)
    assert execute(site.url, "SELECT uid FROM history_store.kubernetes_pods ORDER BY 1") == [
        ("job-22",),
        ("job-5",),
    ]
    assert site.ask("sql", "TABLE history.kubernetes_pods") == []

    script.at(at("2026-10-22")).complete(name)
    site.load(observe(script, "2026-11-20", "2026-11-21"))
    assert site.ask("apps", "--result=failed")[0]["application_id"] == name
    site.run("prune", "--keep-pods", "2026-11-01")
    assert site.ask("apps", "--result=failed")[0]["application_id"] == name
    assert execute(site.url, "SELECT key FROM history_store.pruned_pods") == []
    site.run("verify")
