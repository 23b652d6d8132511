"""The columns of usage, the reports and billing, and the shapes of their rows."""

from typing import Literal

from history.columns import types as t
from history.columns.shapes import Shape, declare

declare(
    peak=t.SIZE("The most that was held at once."),
    peak_at=t.TIME("When the peak was first reached."),
    previous_amount=t.AMOUNT("The amount of the window or period before. Null if that was not observed."),
    amount_change=t.AMOUNT("`amount` less `previous_amount`."),
    previous_cost=t.MONEY("The cost of the window or month before."),
    cost_change=t.MONEY("`cost` less `previous_cost`."),
    observed_share=t.SHARE("How much of the period was observed.", "Observed"),
    placeholder=t.AMOUNT("Held by placeholders."),
    foreign=t.AMOUNT("Held by other schedulers' pods."),
    cordoned=t.AMOUNT("Empty on a cordoned node."),
    idle=t.AMOUNT("Empty, and open to pods."),
    overcommitted=t.AMOUNT("By how much pods exceeded their own node's capacity."),
    utilization=t.SHARE("The share of the capacity that was held."),
    hours=t.HOURS("The observed length of the period, in hours."),
    count=t.COUNT("The requests that went on to run."),
    p50_seconds=t.SECONDS("The median wait of the requests that ran.", "Median wait"),
    p95_seconds=t.SECONDS("The 95th percentile of their waits.", "95th percentile"),
    max_seconds=t.SECONDS("The longest of their waits.", "Longest wait"),
    still_waiting=t.COUNT("The requests that are pending now."),
    never_ran=t.COUNT("The requests that ended without running."),
    estimated_count=t.COUNT("How many of `count` have an inferred start."),
    reasons=t.WORD_COUNTS(
        "For how many requests the scheduler gave each reason. One can have several.", "The scheduler said"
    ),
    causes=t.WORD_SECONDS(
        "How long pods waited in the period for each cause, summed over them.", "Waited for"
    ),
    stranded=t.AMOUNT("The part of `idle` that pods wanted, and that was on no single node enough for them."),
    stranded_cost=t.MONEY("The cost of `stranded`, at the mean price of such nodes."),
    preemptor_application=t.TEXT("The application that preempted them.", "Preempted by"),
    preemptor_queue=t.TEXT("The queue of the application that preempted.", "Preemptor's queue"),
    preemptor_user=t.TEXT("The user of the application that preempted.", "Preemptor's user"),
    preemptor_group=t.TEXT("The first group of the user who preempted.", "Preemptor's group"),
    pods=t.COUNT("How many pods."),
    lost_amount=t.AMOUNT("All that these pods had held since they started.", "Work lost"),
    ended_pods=t.COUNT("All pods of the group that ended with a known phase.", "Of those that ended"),
    share=t.SHARE("`pods` divided by `ended_pods`."),
    exit_codes=t.WORD_COUNTS("How many of the pods had each exit code."),
    outcomes=t.WORD_COUNTS("How many of the pods had each `outcome`, such as `drained`."),
    end_reasons=t.WORD_COUNTS("How many of the pods had each `end_reason`.", "For the scheduler"),
    mean_used=t.SIZE("The mean use of the queue and those below it."),
    peak_used=t.SIZE("The highest use of the queue and those below it."),
    guaranteed=t.SIZE("The queue's guarantee at the period's end. Null for none, or if it was never seen."),
    maximum=t.SIZE("The queue's maximum at the period's end. Null for none, or if it was never seen."),
    seconds_over_guarantee=t.SECONDS("Time above the guarantee then in force.", "Over guarantee"),
    seconds_at_limit=t.SECONDS("Time at or above the maximum then in force.", "At maximum"),
    seconds_blocked=t.SECONDS("Time in which some request did not fit a quota of any resource."),
    seconds_blocked_on_resource=t.SECONDS(
        "Time in which some request did not fit a quota of this resource.", "Blocked by quota", unknown=True
    ),
    requested=t.AMOUNT("What the pods held, as `usage` counts it."),
    coverage=t.SHARE("The share of the requests whose real use was measured."),
    measured_requested=t.AMOUNT("The part of `requested` that has samples."),
    used=t.AMOUNT(
        "What the pods that requested the resource really used. Null without samples.", unknown=True
    ),
    efficiency=t.SHARE("The share of the requests that was really used, as far as that was measured."),
    unused=t.AMOUNT("`measured_requested` less `used`."),
    idle_cost=t.MONEY("The cost of the capacity less that of what pods held, as a statement counts it."),
    cost_per_run=t.MONEY("What the group's usage of all resources cost in the period, divided by `runs`."),
    mean_rate=t.MONEY(
        "The unrounded cost of each `unit` that has a price. Null for a fixed charge and an adjustment."
    ),
    unused_cost=t.MONEY("The cost of `unused`. Null if some of it has no price."),
    wasted_cost=t.MONEY(
        "The sum of the group's `unused_cost` above zero, over all resources. Rows rank by it."
    ),
    unrequested=t.AMOUNT("What pods used that requested none of the resource. Null without samples."),
    request=t.SIZE("The largest request of one measured pod."),
    enough_request=t.SIZE("The request that would have been enough: `peak`, and for memory 15% more."),
    advice_reason=t.WORD("What `enough_request` rests on, or why it is null.", "Why"),
    oom_kills=t.COUNT("Pods that were killed or restarted for memory.", "Killed for memory", unknown=True),
    runs=t.COUNT("The Jobs, or else applications, that began in the period."),
    failures=t.COUNT("The runs that failed. Null if the result of no run is known.", unknown=True),
    runs_with_result=t.COUNT("The runs that have ended with a known result."),
    median_seconds=t.SECONDS("Of ended runs, from the first start to the last end.", "Median duration"),
    previous_runs=t.COUNT("`runs` in the period before. Null unless that lies whole in the history."),
    previous_failures=t.COUNT("`failures` in the period before."),
    previous_median_seconds=t.SECONDS("`median_seconds` in the period before."),
    median_growth=t.GROWTH("The change of `median_seconds` from the period before."),
    amount_growth=t.GROWTH("The change of `amount` from the period before."),
    mean=t.SIZE("The mean demand: what the queue's running and pending pods asked for at once."),
    p50=t.SIZE("Demand was at most this for half of the time.", "Median"),
    p95=t.SIZE("Demand was at most this for 95% of the time.", "95th percentile"),
    p99=t.SIZE("Demand was at most this for 99% of the time.", "99th percentile"),
    seconds_over_maximum=t.SECONDS("Time in which demand was above `maximum`.", "Over maximum"),
    advice=t.WORD(
        "`raise` or `lower` the maximum, `raise_user_limit`, `add_nodes` or `pack`. Null for a team."
    ),
    seconds_at_stake=t.SECONDS(
        "How long pods waited for what `advice` would mend, summed over them.", "Waiting at stake"
    ),
    mean_capacity=t.SIZE("What the pool's nodes offered, as a mean over time."),
    peak_capacity=t.SIZE("The most that the pool's nodes offered at once."),
    seconds_over_capacity=t.SECONDS(
        "Time in which demand was above what the nodes offered then.", "Over capacity"
    ),
    suggested_maximum=t.SIZE("What the maximum should change to."),
)
USAGE = Shape(
    "Usage",
    "resource unit amount estimated_amount",
    """peak peak_at cost currency unpriced_amount previous_amount amount_change previous_cost
    cost_change observed_share""",
    grouped=True,
)
_QUEUE = "cluster partition? queue queue_id resource unit"
_SIZE_UNIT, _OBSERVED = "`cores`, `GiB` or `units`.", "How long the queue was observed in the period."
REPORTS = {
    "utilization": Shape(
        "Utilization",
        """resource unit capacity allocated placeholder foreign cordoned idle overcommitted utilization?
        estimated_amount hours stranded?""",
        "cost idle_cost currency stranded_cost",
        grouped=True,
        cost="What the capacity cost while its nodes were in the cluster. Null if none of it has a price.",
        capacity=t.AMOUNT("What the nodes offered."),
        allocated=t.AMOUNT("Held by YuniKorn's pods, without placeholders."),
    ),
    "waits": Shape(
        "Waits",
        "count p50_seconds? p95_seconds? max_seconds? still_waiting never_ran estimated_count reasons causes",
        grouped=True,
    ),
    "preemptions": Shape(
        "Preemptions",
        "resource unit pods lost_amount estimated_amount",
        "preemptor_queue preemptor_user preemptor_group preemptor_application",
        grouped=True,
        pods="The pods that preemption ended in the period.",
    ),
    "failures": Shape(
        "Failures",
        "reason? resource unit pods ended_pods share lost_amount estimated_amount exit_codes end_reasons "
        "outcomes",
        grouped=True,
        reason="Why the pods failed, such as `OOMKilled`.",
        pods="The pods that failed for this reason.",
    ),
    "quotas": Shape(
        "Quota",
        f"""{_QUEUE} mean_used? peak_used? guaranteed? maximum? seconds_over_guarantee? seconds_at_limit?
        seconds_blocked? seconds seconds_blocked_on_resource?""",
        grouped=True,
        unit=_SIZE_UNIT,
        seconds=_OBSERVED,
    ),
    "efficiency": Shape(
        "Efficiency",
        """resource unit requested coverage? measured_requested used? efficiency? unused? request? peak?
        enough_request? advice_reason oom_kills? unrequested? estimated_amount""",
        "unused_cost wasted_cost currency",
        grouped=True,
        peak="The most that one pod used: the highest sample of memory, or else the highest hourly mean.",
    ),
    "workloads": Shape(
        "Workloads",
        """resource unit runs failures? runs_with_result median_seconds? amount estimated_amount
        previous_runs? previous_failures? previous_median_seconds? previous_amount? median_growth?
        amount_growth?""",
        "cost cost_per_run currency",
        grouped=True,
    ),
    "demand": Shape(
        "Demand",
        "cluster partition? resource unit mean? p50? p95? p99? peak? seconds advice? seconds_at_stake?",
        """queue queue_id guaranteed maximum seconds_over_maximum suggested_maximum pools mean_capacity
        peak_capacity seconds_over_capacity""",
        grouped=True,
        queue_id="The id of the queue's latest life in the period.",
        resource="The resource, or `applications` for advice on a limit on running applications.",
        pools=t.TEXTS("The pools that lacked room, or whose room a higher limit would use."),
        unit=_SIZE_UNIT,
        peak="The highest demand.",
        seconds=_OBSERVED,
    ),
}

_SIDES = {
    "observed": "as it was observed",
    "baseline": "replayed without a change",
    "predicted": "replayed with the change",
}
_REPLAYED = {
    "wait_seconds": (t.SECONDS, "The mean wait of the queue's pods"),
    "turnaround_seconds": (t.SECONDS, "The mean time from an application's submission to its last pod's end"),
    "preemptions": (t.COUNT, "How many of the queue's pods were preempted"),
    "nodes": (t.MEAN_COUNT, "The mean number of the pool's nodes"),
    "utilization": (t.SHARE, "The share of `resource` that the scheduler's pods held"),
    "cost": (t.MONEY, "What the pool's nodes cost"),
}
_BY_SIDE = {
    f"{side}_{figure}": kind(f"{help}, {how}.")
    for figure, (kind, help) in _REPLAYED.items()
    for side, how in _SIDES.items()
}
declare(
    **_BY_SIDE,
    pool=t.TEXT("The nodes' pool."),
    turnaround_error=t.GROWTH("By how much the unchanged replay misses the observed turnaround."),
    unfinished=t.COUNT("The applications that never finish in the replay with the change."),
    autoscaled=t.FLAG("The pool grew and shrank, and is replayed with an autoscaler."),
)
WHAT_IF = Shape(
    "WhatIf",
    "partition",
    f"queue applications pool resource autoscaled {' '.join(_BY_SIDE)} turnaround_error unfinished currency",
    applications=t.COUNT("The queue's applications that had a pod in the window."),
    resource="The pool's scarcest resource: a GPU or another device if it has one, or else cores.",
)

#: What a statement's lines charge for.
CHARGES = {
    "usage": "What the team's own pods requested, for as long as they held it.",
    "idle": "Its share of the nodes' capacity that nothing held.",
    "system": "Its share of what other schedulers' pods held, and of machines' time outside the cluster.",
    "fixed": "Its share of a fixed cost, or a credit.",
    "adjustment": "A correction of an earlier month that was already closed.",
}
declare(
    month=t.TEXT("A month in the cost model's time zone, as `2026-03`."),
    cost_center=t.TEXT("The team's cost center."),
    charge=t.Type(Literal["usage", "idle", "system", "fixed", "adjustment"])(
        " ".join(["What the line charges for.", *(f"`{name}`: {help}" for name, help in CHARGES.items())])
    ),
    for_month=t.TEXT("The month that the line is for. That of an adjustment is an earlier one."),
    adjusts=t.TEXT("Of an adjustment: the charge that it adjusts."),
    cause=t.PROSE("Why the figures changed."),
    usage_cost=t.MONEY("The cost of the team's own usage so far."),
    shared_cost=t.MONEY("The team's shares of idle and system cost so far."),
    fixed_cost=t.MONEY("The team's fixed charges and credits, for the whole month."),
    spend=t.MONEY("All the team's cost so far. Null if none of the month was observed."),
    budget=t.MONEY("The team's budget for the month."),
    budget_used=t.SHARE("`spend` divided by `budget`."),
    projected=t.MONEY("The spend by the month's end, at the rate so far."),
    outlook=t.Type(Literal["within", "projected over", "over"])("How the spend stands to the budget."),
    unpriced=t.FLAG("Some of the team's usage has no price."),
    item=t.TEXT("What the row is of the bill or the statement, such as `billed`, `matched` or `no_bill`."),
    closed_at=t.TIME("When the month was closed."),
    model_version=t.INTEGER("The version of the cost model."),
)
STATEMENT_LINE = Shape(
    "StatementLine",
    """team cost_center? charge for_month resource unit amount cost? currency? estimated_amount
    unpriced_amount adjusts? cause?""",
    "mean_rate previous_amount previous_cost cost_change",
    cost="Rounded to the currency's minor unit. Null if no price fits.",
    resource="The resource, or a fixed charge's name.",
    unit="The unit of `amount`. A share of a fixed charge has `monthly charge` or `one-time charge`.",
)
EXPLAINED_COST = Shape(
    "ExplainedCost",
    "resource unit amount cost? currency? usage_cost?",
    grouped=True,
    usage_cost="What its own pods cost in the month. `cost` adds their share of idle and system cost.",
)
BUDGET = Shape(
    "Budget",
    """team cost_center? month usage_cost? shared_cost? spend? budget? budget_used? projected? currency?
    outlook? estimated? unpriced? fixed_cost?""",
    estimated="Some of the team's usage is estimated.",
)
RECONCILED = Shape(
    "Reconciled",
    "month item cluster? name? hours? cost? currency?",
    cluster="Null for what is of no one cluster.",
    hours="For how long the node has no bill.",
    name="The category, machine or node.",
    cost="Rounded to the currency's minor unit. Null if there is no bill, or no price.",
)
MONTH = Shape(
    "Month",
    "month state closed_at? model_version?",
    state=t.Type(Literal["open", "closed"])("A closed month's statement never changes."),
)
