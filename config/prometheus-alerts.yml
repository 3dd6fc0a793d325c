# Alert rules for Prometheus: name this file under `rule_files`, and call the scrape job `spoolway`.
# docs/guides/monitoring.md says what to do about each alert.
groups:
  - name: spoolway
    rules:
      - alert: SpoolwayDown
        expr: up{job="spoolway"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      # Events wait in an open object for up to `roll.interval`. Keep the 900 s above that.
      - alert: SpoolwaySinkStalled
        expr: spoolway_sink_lag_seconds > 900 and increase(spoolway_sink_events_total[15m]) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Sink {{ $labels.sink }} has published nothing for 15 minutes"

      # A channel is full up to three segments below its capacity. A segment is an eighth of the
      # capacity, or 32 MiB if that is less.
      - alert: SpoolwayChannelNearlyFull
        expr: >
          spoolway_channel_bytes > 0.8 * (
            spoolway_channel_capacity_bytes - 3 * clamp_max(spoolway_channel_capacity_bytes / 8, 32 * 2^20)
          )
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Channel {{ $labels.channel }} is nearly full"

      - alert: SpoolwayPartFailing
        expr: spoolway_failing == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.source }}{{ $labels.channel }}{{ $labels.sink }} keeps failing; /healthz has the cause"

      - alert: SpoolwayFilesFailing
        expr: spoolway_source_files_set_aside > 0 or increase(spoolway_source_files_failed_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Source {{ $labels.source }} could deliver only part of some files"

      # A reason's series starts at its first event, which increase() does not see.
      - alert: SpoolwayEventsRejected
        expr: >
          increase(spoolway_events_rejected_total[15m]) > 0
          or (spoolway_events_rejected_total > 0 unless spoolway_events_rejected_total offset 15m)
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.source }}{{ $labels.sink }} rejects events as {{ $labels.reason }}"

      # After a start, late events may come before the first scrape, which increase() does not see.
      - alert: SpoolwayLateEvents
        expr: >
          increase(spoolway_sink_late_events_total[15m]) > 0
          or (spoolway_sink_late_events_total > 0 unless spoolway_sink_late_events_total offset 15m)
        labels: { severity: warning }
        annotations:
          summary: "Sink {{ $labels.sink }} adds events to buckets that are marked complete"

      - alert: SpoolwayValuesMisfit
        expr: >
          increase(spoolway_sink_values_misfit_total[15m]) > 0
          or (spoolway_sink_values_misfit_total > 0 unless spoolway_sink_values_misfit_total offset 15m)
        labels: { severity: warning }
        annotations:
          summary: "Sink {{ $labels.sink }} keeps values in _rest that do not fit their columns"

      - alert: SpoolwayMarkerOverdue
        expr: spoolway_sink_marker_overdue_seconds > 900
        labels: { severity: warning }
        annotations:
          summary: "A marker of sink {{ $labels.sink }} is more than 15 minutes overdue"

      # A loss is often found at the start, before the first scrape.
      - alert: SpoolwayLinesLost
        expr: >
          increase(spoolway_source_lost_bytes_total[1h]) > 0
          or (spoolway_source_lost_bytes_total > 0 unless spoolway_source_lost_bytes_total offset 1h)
        labels: { severity: critical }
        annotations:
          summary: "Source {{ $labels.source }} saw lines that it can no longer read"

      - alert: SpoolwaySenderSilent
        expr: spoolway_source_senders_silent > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Source {{ $labels.source }} has not heard from {{ $value }} of its senders; markers wait"

      - alert: SpoolwayPossibleRepeats
        expr: >
          increase(spoolway_sink_possible_repeats_total[1h]) > 0
          or (spoolway_sink_possible_repeats_total > 0 unless spoolway_sink_possible_repeats_total offset 1h)
        labels: { severity: warning }
        annotations:
          summary: "Sink {{ $labels.sink }} gave up on events in doubt, which may arrive twice"

      - alert: SpoolwayEventsDestroyed
        expr: >
          increase(spoolway_source_destroyed_total[1h]) > 0
          or (spoolway_source_destroyed_total > 0 unless spoolway_source_destroyed_total offset 1h)
        labels: { severity: critical }
        annotations:
          summary: "Source {{ $labels.source }} refused events of which no copy is kept"

      - alert: SpoolwayChannelDropping
        expr: >
          increase(spoolway_channel_dropped_total[1h]) > 0
          or (spoolway_channel_dropped_total > 0 unless spoolway_channel_dropped_total offset 1h)
        labels: { severity: warning }
        annotations:
          summary: "Channel {{ $labels.channel }} was full and went without events"

      - alert: SpoolwayRowsAbandoned
        expr: >
          increase(spoolway_sink_abandoned_rows_total[1h]) > 0
          or (spoolway_sink_abandoned_rows_total > 0 unless spoolway_sink_abandoned_rows_total offset 1h)
        labels: { severity: critical }
        annotations:
          summary: "Sink {{ $labels.sink }} gave up rows that never reached their table"

      - alert: SpoolwayAnnouncementsDropped
        expr: >
          increase(spoolway_sink_announcements_dropped_total[1h]) > 0
          or (spoolway_sink_announcements_dropped_total > 0 unless spoolway_sink_announcements_dropped_total offset 1h)
        labels: { severity: warning }
        annotations:
          summary: "Sink {{ $labels.sink }} gave up telling the metastore or the webhook of folders"

      - alert: SpoolwaySourceRepeats
        expr: >
          increase(spoolway_source_possible_repeats_total[1h]) > 0
          or (spoolway_source_possible_repeats_total > 0 unless spoolway_source_possible_repeats_total offset 1h)
        labels: { severity: warning }
        annotations:
          summary: "Source {{ $labels.source }} read lines that it may have read before"

      - alert: SpoolwayEventsLost
        expr: >
          increase(spoolway_sink_lost_events_total[1h]) > 0
          or (spoolway_sink_lost_events_total > 0 unless spoolway_sink_lost_events_total offset 1h)
        labels: { severity: critical }
        annotations:
          summary: "Sink {{ $labels.sink }} cannot send again what a collector has lost"

      # Damage is mostly found at the start, before the first scrape. So this fires until a restart.
      - alert: SpoolwayDamageFound
        expr: spoolway_channel_damage_total > 0
        labels: { severity: critical }
        annotations:
          summary: "Channel {{ $labels.channel }} found damage on its disk"

      - alert: SpoolwayReloadRefused
        expr: spoolway_reload_refused == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} runs an older config than its file"
