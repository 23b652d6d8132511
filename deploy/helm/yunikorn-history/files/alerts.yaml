# The counts are read from the database, so they outlive a restart and every replica reports the same.
# A gap that is closed lowers its count, which increase() would take for a restart and a surge.
groups:
  - name: yunikorn-history
    rules:
      - alert: YunikornHistoryLagging
        expr: min by (cluster) (ykh_ingest_lag_seconds) > 300
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The history of {{ $labels.cluster }} is more than five minutes behind its scheduler.
      - alert: YunikornHistoryDown
        expr: absent(ykh_ingest_lag_seconds)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: No history server reports its lag, so events may be leaving the scheduler unrecorded.
      - alert: YunikornHistoryGap
        expr: max by (cluster) (ykh_gaps_total) > max by (cluster) (last_over_time(ykh_gaps_total[1d] offset 30m))
        labels:
          severity: warning
        annotations:
          summary: The history of {{ $labels.cluster }} has a new gap, so some usage is estimated.
      - alert: YunikornHistoryEventsLost
        expr: >-
          max by (cluster) (ykh_events_lost_total)
          > max by (cluster) (last_over_time(ykh_events_lost_total[1d] offset 30m))
        labels:
          severity: critical
        annotations:
          summary: The scheduler of {{ $labels.cluster }} dropped events before they were read.
      - alert: YunikornHistoryDeadLetters
        expr: >-
          max by (cluster) (ykh_dead_letters_total)
          > max by (cluster) (last_over_time(ykh_dead_letters_total[1d] offset 30m))
        labels:
          severity: warning
        annotations:
          summary: Some records from {{ $labels.cluster }} could not be read, and were set aside.
