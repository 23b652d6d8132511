"""From Kubernetes's objects and files to facts, and from a pod's facts to its record."""

import gzip
import itertools
import json
import lzma

import msgspec
import pytest
import yaml

from history.errors import BadInputError
from history.log.facts.kubernetes import Gone, PodState
from history.log.facts.kubernetes_metadata import quantity_bytes
from history.log.facts.types import DeadLetter
from history.projections.kubernetes.merged_states import PodRecord, merge
from history.sources.files.folders import open_files
from history.sources.files.input_file import read_facts
from tests.support.cli import RECORDINGS
from tests.support.kubernetes import SECRET, container, fact, life, owned_by, pod, stamp, thing
from tests.support.script import SECOND, T0, Script

PODS = [*life("a", 5, 20, 1), *life("b", 6, 30)]


def read(data, size=1000):
    return list(read_facts("f", (data[at : at + size] for at in range(0, len(data), size))))


def lines(objects, **options):
    return "".join(f"{json.dumps(each, **options)}\n" for each in objects).encode()


def in_yaml(*documents):
    return yaml.safe_dump_all(json.loads(json.dumps(documents))).encode()


def events(objects):
    return [{"type": "MODIFIED", "object": each} for each in objects]


def kindless(objects):
    return [{key: each[key] for key in each if key not in ("kind", "apiVersion")} for each in objects]


@pytest.mark.parametrize(
    ("statuses", "outcome"),
    [
        ([container("main", 1, 9, 143), container("log", 1, 5, 2)], (2, "Error")),
        ([container("main", 1, 9, 137, "OOMKilled"), container("log", 1, 5, 2)], (137, "OOMKilled")),
        ([container("main", 1, 5), container("log", 1, 9, 3)], (3, "Error")),
        ([], (None, None)),
    ],
)
def test_which_container_decides(statuses, outcome):
    state = fact(pod("a", "Failed", *statuses))
    assert (state.exit_code, state.reason) == outcome


def test_a_sidecar_decides_nothing_and_an_init_container_does():
    found = pod("a", "Succeeded", container(finished=5))
    found["spec"]["initContainers"] = [{"name": "proxy", "restartPolicy": "Always"}]
    found["status"]["initContainerStatuses"] = [container("proxy", 1, 9, 143)]
    assert (fact(found).exit_code, fact(found).finished_ns) == (0, T0 + 5 * SECOND)
    found = pod("a", "Failed", container(waiting="PodInitializing"))
    found["status"]["initContainerStatuses"] = [container("fetch", 1, 9, 4)]
    assert (fact(found).exit_code, fact(found).reason, fact(found).started_ns) == (4, "Error", None)


def test_the_pods_reason_beats_a_containers():
    found = pod("a", "Failed", container(finished=5, code=137))
    found["status"]["reason"] = "Evicted"
    assert (fact(found).exit_code, fact(found).reason) == (137, "Evicted")


def test_a_nodes_machine_size_taints_and_readiness_are_logged_and_a_heartbeat_is_no_change():
    def node(ready, heartbeat, **spec):
        times = {"lastTransitionTime": stamp(5), "lastHeartbeatTime": stamp(heartbeat)}
        status = {"capacity": {"cpu": "8", "pods": 110}, "allocatable": {"cpu": "7910m"}}
        status["conditions"] = [
            {"type": "DiskPressure", "status": "False"},
            {"type": "Ready", "status": ready} | times,
        ]
        return thing("Node", "n") | {"spec": {"providerID": "aws:///a/i-1"} | spec, "status": status}

    taints = [{"key": "gpu", "value": "a", "effect": "NoSchedule"}, {"key": "lost", "effect": "NoExecute"}]
    told = [node("True", 10), node("True", 20), node("Unknown", 20, taints=taints, unschedulable=True)]
    first, last = read(lines(events(told)))
    assert (first.provider_id, first.ready, first.ready_changed_ns) == (
        "aws:///a/i-1",
        "True",
        T0 + 5 * SECOND,
    )
    assert (first.capacity, first.allocatable) == ({"cpu": "8", "pods": "110"}, {"cpu": "7910m"})
    assert (last.ready, last.unschedulable) == ("Unknown", True)
    assert (first.taints, last.taints) == ((), ("gpu=a:NoSchedule", "lost:NoExecute"))


def test_states_give_the_same_record_in_any_order_and_twice():
    first, later = {"labels": {"team": "a"}}, {"labels": {"team": "b"}}
    states = [
        fact(pod("a", **first)),
        fact(pod("a", "Pending", container(waiting="ImagePullBackOff"), **first)),
        fact(pod("a", "Running", container(started=5), **later)),
        fact(pod("a", "Failed", container(started=7, finished=9, code=1), **later), deleted=True),
    ]
    records = []
    for order in itertools.permutations(states):
        record, labels = PodRecord("a", "pod-a"), {}
        for state in (*order, order[0]):
            labels = state.labels if merge(record, labels, state) else labels
        assert labels == first["labels"]
        records.append(record)
    assert all(record == records[0] for record in records)
    assert (record.phase, record.start_problem, record.later_labels) == (
        "Failed",
        "ImagePullBackOff",
        {"team": "b"},
    )
    assert (record.started_ns, record.finished_ns) == (T0 + 5 * SECOND, T0 + 9 * SECOND)


@pytest.mark.parametrize(
    ("metadata", "workload"),
    [
        (owned_by("Job", "backup-29540160"), "backup"),
        (owned_by("Job", "report-20261225-eu"), "report-20261225-eu"),
        (owned_by("Job", "report-20261225"), "report"),
        (owned_by("ReplicaSet", "web-6d6c84d54c") | {"labels": {"pod-template-hash": "6d6c84d54c"}}, "web"),
        (owned_by("Pod", "driver") | {"labels": {"spark-app-name": "etl"}}, "etl"),
        (owned_by("Node", "n1"), None),
    ],
)
def test_the_workload_that_a_pod_alone_tells(metadata, workload):
    assert merge(PodRecord("a", "a"), {}, fact(pod("a", **metadata))).workload == workload


LAYOUTS = {
    "a watch": lines(events(PODS), separators=(",", ":")),
    "kubectl's watch": lines(PODS, indent=4, sort_keys=True),
    "kubectl's watch with events": lines(events(PODS), sort_keys=True),
    "kubectl's list": lines([{"apiVersion": "v1", "items": PODS, "kind": "List"}], indent=4),
    "the server's list": lines([{"kind": "PodList", "apiVersion": "v1", "items": kindless(PODS)}]),
    "that with sorted keys": lines([{"kind": "PodList", "items": kindless(PODS)}], indent=2, sort_keys=True),
    "jq's .items": lines([PODS], indent=2),
    "from PowerShell": lines(PODS, indent=4).decode().replace("\n", "\r\n").encode("utf-16"),
    "kubectl's YAML": in_yaml({"apiVersion": "v1", "items": PODS, "kind": "List"}),
    "a watch in YAML": in_yaml(*events(PODS)),
    "YAML from PowerShell": in_yaml(*PODS).decode().replace("\n", "\r\n").encode("utf-16"),
    "the server's list in YAML": in_yaml({"kind": "PodList", "items": kindless(PODS)}),
    "yq's .items": in_yaml(PODS),
    "compressed, with repeats": gzip.compress(lines(each for one in PODS for each in (one, one))),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_facts_and_no_secret(layout):
    facts = read(LAYOUTS[layout])
    assert facts == list(map(fact, PODS))
    assert SECRET.encode() not in msgspec.json.encode(facts)


@pytest.mark.parametrize("layout", ["a watch", "kubectl's watch", "kubectl's list"])
def test_no_dead_letter_holds_a_secret_wherever_a_file_is_cut(layout):
    data = LAYOUTS[layout]
    secret = data.index(SECRET.encode(), len(data) // 2)
    for damaged in (data[: secret + 30], data[secret - 30 :], data[: secret - 1] + data[secret:]):
        letters = [item for item in read(damaged) if isinstance(item, DeadLetter)]
        assert letters
        assert not any(SECRET[:7] in f"{letter.reason}{letter.content}" for letter in letters)


def test_what_cannot_be_used_is_named_and_spares_the_rest():
    bad = [
        thing("Secret", "token") | {"data": {"token": SECRET}},
        pod("x", labels={"team": "x" * 2000}),
        pod("y") | {"status": {"containerStatuses": [{"restartCount": SECRET}]}},
        pod(""),
        {"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": SECRET}},
        {"type": "ADDDED", "object": PODS[0]},
    ]
    bad[3]["metadata"]["uid"] = ""
    bookmark = {"type": "BOOKMARK", "object": {"kind": "Pod", "metadata": {"resourceVersion": "9"}}}
    gone = msgspec.to_builtins(Gone(T0, "Pod", "a"))
    *letters, state, last = read(lines([*bad, bookmark, PODS[0], gone]))
    assert (state, last) == (fact(PODS[0]), Gone(T0, "Pod", "a"))
    causes = (
        "describes a Secret",
        "past a limit",
        "restartCount",
        "no metadata.uid",
        "error 410",
        "is ADDED",
    )
    for line, (letter, cause) in enumerate(zip(letters, causes, strict=True), 1):
        assert (letter.line, cause in letter.reason) == (line, True)
        assert SECRET not in f"{letter.reason}{letter.content}"


def test_a_dump_is_logged_without_the_annotations_in_the_shims_cache():
    cache = {"pods": {"ml/a": {"uid": "a", "name": "a", "annotations": {"last-applied": SECRET}}}}
    [dump] = read(lines([Script().start().state_dump() | {"rmDiagnostics": {"cache": cache}}]))
    assert dump.view.rm_diagnostics.cache.pods["ml/a"].uid == "a"
    assert SECRET.encode() not in dump.line


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"items:\n- env: {SECRET}\n", "line 3: cut off"),
        (f"env: '{SECRET}\n", "not YAML"),
        (f"env: \x01{SECRET}\n", "not YAML"),
        ("a: &a [x, x]\nb: [*a, *a]\n", "line 3: it has an alias"),
        ("a: " + "[" * 200 + "]" * 200, "nested too deeply"),
        ("a: " + "x" * 9 * 2**20, "no whole object in 8 MiB"),
        ("? [a]\n: b\n", "a key that is not text"),
    ],
    ids=lambda text: text[:12],
)
def test_bad_yaml_is_refused_with_its_cause_and_no_secret(tmp_path, text, cause):
    (tmp_path / "pods.yaml").write_text(f"apiVersion: v1\n{text}")
    with pytest.raises(BadInputError, match=cause) as refusal:
        open_files([tmp_path / "pods.yaml"])
    assert SECRET not in str(refusal.value)


def test_the_last_item_of_a_cut_yaml_list_is_not_taken_for_whole():
    data = LAYOUTS["kubectl's YAML"]
    *states, cut = read(data[: data.rindex(b"  status:")])
    assert (states, "cut off" in cut.reason) == (list(map(fact, PODS[:-1])), True)


def test_quoted_yaml_stays_text_and_a_plain_time_is_read():
    text = "kind: Node\nmetadata:\n  creationTimestamp: 2026-11-10T08:00:00Z\n  name: n\n  labels:\n"
    [listed] = read(
        f'{text}    node.kubernetes.io/instance-type: "8"\n    spot: "true"\n    80: ""\n'.encode()
    )
    [node] = listed.nodes
    assert (node.instance_type, node.labels["spot"], node.labels["80"]) == ("8", "true", "")
    assert node.created_ns == 1_794_297_600 * SECOND


def test_a_list_is_read_before_its_end_has_come():
    def chunks():
        yield b'{\n    "apiVersion": "v1",\n    "items": [\n'
        for number in range(10**9):
            yield lines([pod(str(number))], indent=4) + b",\n"

    first = list(itertools.islice(read_facts("f", chunks()), 200))
    assert [state.uid for state in first] == list(map(str, range(200)))


def test_a_watch_without_events_tells_the_same_of_every_pod():
    with lzma.open(RECORDINGS / "k8s-story/kubernetes/pods.ndjson.xz") as file:
        told = [json.loads(line) for line in itertools.islice(file, 600)]
    told = [each for each in told if each["type"] != "BOOKMARK"]
    ends = []
    for objects in (told, [each["object"] for each in told]):
        last = {state.uid: state for state in read(lines(objects), 2**17) if isinstance(state, PodState)}
        ends.append({uid: (state.phase, state.reason, state.finished_ns) for uid, state in last.items()})
    assert ends[0] == ends[1]
    assert any(phase == "Running" and finished_ns for phase, _, finished_ns in ends[0].values())


def test_a_pod_that_was_deleted_while_it_ran_ended_then():
    going = {"deletionTimestamp": stamp(40), "deletionGracePeriodSeconds": 30}
    assert fact(pod("a", "Running", container(), **going)).finished_ns is None
    assert fact(pod("a", "Running", container(), **going), deleted=True).finished_ns == T0 + 10 * SECOND


def test_quantities_are_read_by_kubernetess_grammar():
    sizes = {
        "4Gi": 2**32,
        "1.5Ki": 1536,
        "2k": 2000,
        "129M": 129 * 10**6,
        "1P": 10**15,
        "12e2": 1200,
        "1E3": 1000,
    }
    sizes |= {"2500m": 2, "+7": 7, 7: 7}
    sizes |= dict.fromkeys((None, "", "Gi", "0", "-1Gi", "1ki", "1.2.3", "NaN", "1E", "1e9999999999"))
    assert {text: quantity_bytes(text) for text in sizes} == sizes
