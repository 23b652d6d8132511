"""A history with something of every source, and a question of each kind about it."""

from history.db.connect import open_engine
from tests.access import rivals
from tests.support.cli import CASES, RECORDINGS, call_cli

STORIES = {"east": "fork-story", "west": "stock-1.8-story"}
MIDWAY = "2026-12-25T10:44:30Z"
COMMANDS = (
    "status --show gaps",
    "verify",
    "usage --by cluster,queue,user,instance_type --peak",
    f"usage --by application,node,label:spark-role --step 15m --from {MIDWAY}",
    *(f"report {name}" for name in ("utilization", "waits", "preemptions", "quotas")),
    *(f"report {name}" for name in ("efficiency", "workloads", "demand", "failures")),
    "usage --by application --top 2",
    "usage --by team,workload,label:team",
    *("billing statement 2026-03", "billing statement 2026-04", "billing explain 2026-03"),
    *("pods --phase Failed", "pod pod-own", "pod pod-unseen"),
    "apps --sort wait",
    f"apps --at {MIDWAY} --state running",
    "apps --label spark-role=driver",
    "app train-resnet --cluster {cluster}",
    f"pods --at {MIDWAY}",
    f"queues --at {MIDWAY}",
    "queues --all --under root.prod --cluster {cluster}",
    f"nodes --at {MIDWAY} --pods",
    "nodes --all",
    "partitions",
    "events --object train-resnet --with-state --cluster {cluster}",
    "lineage train-resnet --cluster {cluster}",
    f"state node-1 --at {MIDWAY} --cluster {{cluster}}",
    "versions root.prod.etl --cluster {cluster}",
    "lives nightly-report",
    *(
        "apps --team ours",
        "apps --sort cost",
        "pods --team ours",
        "events --team ours",
        "nodes --all --team ours",
    ),
    "events --queue root.prod.etl --cluster {cluster}",
    *("why train-resnet --cluster {cluster}", "why pod-own", "changes", "changes --cluster north"),
    "what-if --cluster {cluster} --set root.prod.max.vcore=100",
    *("usage --by pool,priority", "report failures --by pool,node", "report utilization --by pool"),
    *("pods --pool m6i.4xlarge", "nodes --all --pool m6i.4xlarge", "apps --sort turnaround"),
    *("billing statement 2026-11", "billing reconcile 2026-11", "billing explain 2026-11 --by pod"),
)
QUERIES = (
    *(
        f"SELECT * FROM {name}()"
        for name in ("usage", "pod_usage", "latest_daos", "described_usage", "wait_causes")
    ),
    *(f"SELECT * FROM {name}()" for name in ("efficiency", "workloads", "demand", "costs", "pod_costs")),
    *(f"SELECT * FROM {name}(step => '1 month')" for name in ("usage_by_step", "utilization")),
    *(f"SELECT * FROM {name}_at('{MIDWAY}')" for name in ("queues", "nodes", "applications")),
    "WITH a AS MATERIALIZED (TABLE applications) SELECT l.* FROM a, lineage(a.id, NULL, a.cluster) l",
    """SELECT cluster, a.queue, count(*) FROM allocations p JOIN applications a USING (cluster)
       WHERE a.id = p.application_ulid GROUP BY 1, 2""",
    "SELECT cluster, node, sum_resources(resource) FROM allocations GROUP BY 1, 2",
)


def fill(url, folder):
    engine = open_engine(url)
    rivals.load(engine)
    engine.dispose()
    inputs = {cluster: [RECORDINGS / story] for cluster, story in (STORIES | {"north": "k8s-story"}).items()}
    inputs["billed"] = [CASES / "invoice.ndjson", CASES / "invoice.k8s.json"]
    for cluster, paths in inputs.items():
        call_cli("import", *paths, "--cluster", cluster, "--database", url).ok()
    bill = folder / "bill.csv"
    bill.write_text((CASES / "invoice.focus.csv").read_text().replace("USD", "EUR"))  # as the cost model is
    call_cli("billing", "import", bill, "--database", url).ok()
