"""The names of the enum values that this release knows, by number."""

from si_events.names import Change, Detail, EventType

TYPES = {member.value: member.name for member in EventType}
CHANGES = {member.value: member.name for member in Change}
DETAILS = {member.value: member.name for member in Detail}
