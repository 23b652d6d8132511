"""The change that was asked for: checked against each partition, and applied to it."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from history.errors import BadInputError, NotFoundError
from history.queries.core import units
from history.queries.core.names import did_you_mean, nearest, quoted
from history.queries.parameters.what_if import WhatIf
from history.queries.what_if.limits import Seen
from history.queries.what_if.words import listed
from history.replay import changes, fleet
from history.replay.experiment import Experiment, World
from history.replay.observed import Configuration, Observed
from history.scheduling import queues_yaml, validity
from history.scheduling.settings import QueueSettings, is_followed, paths_up
from history.wording import counted


class Scenario:
    def __init__(self, asked: WhatIf) -> None:
        """What cannot be read is refused here, before any pod is."""
        self._file = None if asked.config is None else queues_yaml.read(asked.config)
        self._settings, self._nodes = asked.settings, changes.nodes_of(asked.nodes)
        self.is_change = self._file is not None or bool(self._settings or any(self._nodes.values()))
        self.notes: list[str] = []

    def experiments(
        self, observed: Mapping[str, Observed], seen: Mapping[str, Seen]
    ) -> dict[str, Experiment]:
        configurations = {name: self._from_file(name, its, seen[name]) for name, its in observed.items()}
        queues = {name: _queues(observed[name], its) for name, its in configurations.items()}
        every_queue = {path for its in queues.values() for path in its}
        resources = {name for its in observed.values() for kind in its.kinds for name in kind.size}
        for setting in (changes.setting_of(text, every_queue) for text in self._settings):
            _check_known("queue", setting.queue, every_queue)
            if resource := setting.key.get("resource") or setting.key.get("theirs"):
                _check_known("resource", resource, resources, "no pod in the window asked for the")
            for name in (each for each in observed if setting.queue in queues[each]):
                configurations[name] = changes.with_setting(configurations[name], setting)
        nodes = self._nodes_by_partition(observed)
        found = {}
        for name, its in observed.items():
            known = set() if self._file else set(validity.faults(its.configuration.last))
            if faults := [
                each
                for each in validity.faults(self._static(name, configurations[name]))
                if each not in known
            ]:
                raise queues_yaml.rejected("; ".join(faults[:3]))
            baseline = World(fleet.as_seen(its), its.configuration)
            changed = World(fleet.changed(baseline.fleet, its, nodes[name]), configurations[name])
            found[name] = Experiment(its, baseline, changed if self.is_change else None)
        self._note_ignored(found, seen, resources)
        self.notes += (note for each in found.values() for note in _too_large(each))
        return found

    def _static(self, partition: str, configuration: Configuration) -> dict[str, QueueSettings]:
        """The scheduler checks only what is in its file, and not the dynamic queues."""
        if self._file is None:
            return configuration.last
        return {path: configuration.last[path] for path in self._file[partition.lower()].settings.queues}

    def _from_file(self, partition: str, observed: Observed, seen: Seen) -> Configuration:
        if self._file is None:
            return observed.configuration
        if not (file := self._file.get(partition.lower())):
            raise BadInputError(
                f"the configuration lacks the partition {partition}: add it, or ask about another one alone"
            )
        dynamic, last = dict[str, QueueSettings](), observed.configuration.last
        for leaf, count in sorted(Counter(each.queue for each in observed.applications).items()):
            missing = [path for path in paths_up(leaf) if path not in file.settings.queues]
            may_be_made = leaf not in seen.managed or "placementrules" in file.ignored
            has_parent = bool(missing) and missing[-1].rpartition(".")[0] in file.parents
            if leaf in file.parents or (missing and not (may_be_made and has_parent)):
                raise BadInputError(
                    f"the configuration has no leaf queue {leaf}, which had "
                    f"{counted(count, 'application')}. A replay cannot tell where else they would have gone"
                )
            dynamic |= {
                path: QueueSettings() if path in seen.managed else last.get(path, QueueSettings())
                for path in missing
            }
        return changes.from_file(file, dynamic)

    def _nodes_by_partition(self, observed: Mapping[str, Observed]) -> dict[str, dict[str, int]]:
        pools = {name: {each.pool for each in its.machines} for name, its in observed.items()}
        found: dict[str, dict[str, int]] = {name: {} for name in observed}
        for pool, count in self._nodes.items():
            _check_known("pool", pool, {each for its in pools.values() for each in its})
            first, *others = (name for name in observed if pool in pools[name])
            if others:
                raise BadInputError(
                    f"the partitions {listed([first, *others])} each have a pool {pool}: choose a partition"
                )
            its = observed[first]
            if (most := fleet.most_at_once(its.machines, pool, its.start_ns, its.end_ns)) < -count:
                raise BadInputError(
                    f"the pool {pool} had at most {counted(most, 'node')}, so it cannot lose {-count:,}"
                )
            found[first][pool] = count
        return found

    def _note_ignored(
        self, experiments: Mapping[str, Experiment], seen: Mapping[str, Seen], resources: set[str]
    ) -> None:
        ignored = [name for each in (self._file or {}).values() for name in each.ignored]
        ignored += ["quotapreemptionenabled"] * any(
            seen[name].details.get("quotaPreemptionEnabled") for name in experiments
        )
        limited = set[str]()
        for each in experiments.values():
            for world in filter(None, (each.baseline, each.changed)):
                for its in world.configuration.last.values():
                    ignored += (
                        f"{name}={value}"
                        for name, value in its.properties.items()
                        if not is_followed(name, value)
                    )
                    limited.update(*[its.maximum, its.guaranteed] * (world is each.changed))
        if ignored:
            self.notes.append(f"The model ignores these settings: {', '.join(dict.fromkeys(ignored))}.")
        if self._file and (unused := sorted(limited - resources)):
            self.notes.append(
                f"No pod in the window asked for {listed(unused)}, so a limit on that changes nothing."
            )


def _queues(observed: Observed, configuration: Configuration) -> set[str]:
    leaves = {each.queue for each in observed.applications}
    return {path for each in (*leaves, *configuration.last) for path in paths_up(each)}


def _check_known(what: str, name: str, known: Collection[str], how: str = "the window has no") -> None:
    if name not in known:
        near = nearest(name, set(known))
        advice = did_you_mean(near) if near else f"Choose from {listed(sorted(known), 10, 'or')}."
        raise NotFoundError(f"{how} {what} {quoted(name)}. {advice}")


def _too_large(experiment: Experiment) -> Iterator[str]:
    """Tells of the pods that could not start even in an empty cluster."""
    observed, world = experiment.observed, experiment.changed or experiment.baseline
    offers = {(pool, frozenset(size.items())): Counter(size) for pool, size in world.fleet.capacities()}
    limits, reasons = world.configuration.last, Counter[tuple[str, str, str]]()
    queues = [each.queue for each in observed.applications]
    for (queue, number), pods in Counter(
        (queues[app], kind) for app, kind in observed.pods[:, :2].tolist()
    ).items():
        kind = observed.kinds[number]
        maxima = {path: limits[path].maximum for path in paths_up(queue) if path in limits}
        over = [
            path for path, most in maxima.items() if any(kind.size.get(name, 0) > most[name] for name in most)
        ]
        if not any(pool in kind.pools and Counter(kind.size) <= size for (pool, _), size in offers.items()):
            reasons[queue, units.describe_sizes(kind.size), "no node that they may use offers"] += pods
        elif over:
            reasons[queue, units.describe_sizes(kind.size), f"is over the maximum of {over[0]}"] += pods
    for (queue, size, reason), pods in reasons.most_common(5):
        yield f"{counted(pods, 'pod')} of {queue} can run nowhere: each asks for {size}, which {reason}."
    if (rest := len(reasons) - 5) > 0:
        yield f"Pods of {counted(rest, 'more size or queue', 'more sizes or queues')} can run nowhere either."
