"""A small day whose figures can be worked out by hand. Times are hours after T0.

| Cluster | Application | Queue | User (groups) | Node | Pods |
|---|---|---|---|---|---|
| east | train | root.a.x | alice (ml, staff) | big | 4 cores 1-3; 2 cores 2-4 |
| east | etl | root.a.y | bob (staff, ml) | small | 1 core 3-5; a placeholder of 1 core 5-6 |
| east | odd | root.a_x | ODD_USER | small | 1 core from 9, still running at 10 |
| west | train | root.a.x | alice (ml, staff) | big | 3 cores 2-3 |
"""

from tests.support.script import SECOND, T0, Script, store

ODD_USER = "=o'b/r%_@:日本"
TREE = {"default": ("root", "root.a", "root.a.x", "root.a.y", "root.a_x")}


def hour(script, hours):
    return script.at(hours * 3600)


def at(hours):
    """The time as the command line takes it."""
    return str(T0 + int(hours * 3600) * SECOND)


def begin():
    script = Script().start(trees=TREE, nodes=())
    script.add_node("big", instance_type="large")
    script.add_node("small", instance_type="tiny")
    script.submit("train", "root.a.x", "alice", groups=("ml", "staff"))
    return script


def run(script, hours, application, key, cores, node, labels=(), **request):
    hour(script, hours).request(application, key, {"vcore": 1000 * cores, "pods": 1}, **request)
    tags = script.app(application)["pods"][key]["allocationTags"]
    tags.update({f"kubernetes.io/label/{name}": value for name, value in dict(labels).items()})
    script.allocate(application, key, node)
    script.dump()


def store_teams(engine):
    east = begin()
    east.submit("etl", "root.a.y", "bob", groups=("staff", "ml"))
    east.submit("odd", "root.a_x", ODD_USER, groups=())
    run(east, 1, "train", "t1", 4, "big", {"team": "vision"}, namespace="ml")
    run(east, 2, "train", "t2", 2, "big", {"team": "speech"}, namespace="ml")
    hour(east, 3).release("train", "t1")
    run(east, 3 + 1e-8, "etl", "e1", 1, "small")
    hour(east, 4).complete("train")
    hour(east, 5).release("etl", "e1")
    run(east, 5 + 1e-8, "etl", "e2", 1, "small", placeholder=True)
    hour(east, 6).complete("etl")
    run(east, 9, "odd", "o1", 1, "small")
    hour(east, 10).heartbeat()
    store(engine, east.facts, "east")

    west = begin()
    run(west, 2, "train", "t1", 3, "big", namespace="ml")
    hour(west, 3).complete("train")
    store(engine, west.facts, "west")


def figures(rows, *columns):
    """The last column by the others, less the microseconds that events take."""
    *names, figure = columns
    keys = [tuple(row[name] for name in names) if len(names) > 1 else row[names[0]] for row in rows]
    assert len(set(keys)) == len(keys)
    return {
        key: None if row[figure] is None else round(row[figure], 4)
        for key, row in zip(keys, rows, strict=True)
    }
