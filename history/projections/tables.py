"""Which tables can be made again from the log."""

from history.db import schema, summaries
from history.projections.kubernetes import projection as kubernetes
from history.projections.measured import projection as measured
from history.projections.scheduler import replay

SIDE_PROJECTIONS = (kubernetes.PROJECTION, measured.PROJECTION)
#: Those that hold the same for the same log, however it arrived.
DERIVED_TABLES = (*replay.TABLES, *(table for each in SIDE_PROJECTIONS for table in each.tables))
#: Those that say how the others came to be, or sum up as many days as there has been time for.
BOOKKEEPING_TABLES = (
    schema.projections,
    schema.fold_checkpoints,
    schema.rebuilds,
    schema.summarized,
    schema.summary_keys,
    *summaries.TABLES,
)
