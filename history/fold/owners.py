"""Whose application it is, as far as stock events tell.

From 1.5 on, the scheduler charges a user's quota just before it announces an allocation. That event
names the user, the queue and the size, but not the application.
"""

from history.fold.records import SECOND_NS, Application
from history.fold.state import State
from history.log.facts import Event

_MAX_CHARGES = 16


def on_charged(state: State, event: Event) -> None:
    charges = state.memo.charges
    charges.append((event.object_id, event.reference_id, event.shape.id, event.timestamp_ns))
    del charges[:-_MAX_CHARGES]


def claim_charge(state: State, app: Application, event: Event) -> None:
    """A new allocation takes the charges that fit it. If they name two users, neither is trusted."""
    users, others = set(), []
    for charge in state.memo.charges:
        user, queue, shape_id, at_ns = charge
        if event.timestamp_ns - at_ns > SECOND_NS:
            continue
        if shape_id == event.shape.id and app.queue in (queue, None):
            users.add(user)
        else:
            others.append(charge)
    state.memo.charges = others
    if app.user_name is None and app.queue and len(users) == 1:
        state.update(app, user_name=users.pop())
