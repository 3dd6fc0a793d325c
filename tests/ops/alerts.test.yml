# For `promtool test rules`. Samples are a minute apart.
rule_files: [../../config/prometheus-alerts.yml]
tests:
  - name: an agent that is down, and not another job
    interval: 1m
    input_series:
      - { series: 'up{job="spoolway", instance="a"}', values: 1x4 0x20 }
      - { series: 'up{job="other", instance="b"}', values: 0x25 }
    alert_rule_test:
      - { alertname: SpoolwayDown, eval_time: 8m, exp_alerts: [] }
      - alertname: SpoolwayDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: critical, job: spoolway, instance: a }
            exp_annotations: { summary: a does not answer }

  - name: a stalled sink, and not an idle one or one that is catching up
    interval: 1m
    input_series:
      - { series: 'spoolway_sink_lag_seconds{sink="stuck"}', values: 0+60x30 }
      - { series: 'spoolway_sink_events_total{sink="stuck"}', values: 500x30 }
      - { series: 'spoolway_sink_lag_seconds{sink="idle"}', values: 0x30 }
      - { series: 'spoolway_sink_events_total{sink="idle"}', values: 500x30 }
      - { series: 'spoolway_sink_lag_seconds{sink="behind"}', values: 7200-60x30 }
      - { series: 'spoolway_sink_events_total{sink="behind"}', values: 0+500x30 }
    alert_rule_test:
      - { alertname: SpoolwaySinkStalled, eval_time: 10m, exp_alerts: [] }
      - alertname: SpoolwaySinkStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, sink: stuck }
            exp_annotations: { summary: Sink stuck has published nothing for 15 minutes }

  - name: a large channel at 85%, a small one that is full at 63%, and not a large one at 70%
    interval: 1m
    input_series:
      - { series: 'spoolway_channel_bytes{channel="large"}', values: 8500000000x10 }
      - { series: 'spoolway_channel_capacity_bytes{channel="large"}', values: 10000000000x10 }
      - { series: 'spoolway_channel_bytes{channel="small"}', values: 63000000x10 }
      - { series: 'spoolway_channel_capacity_bytes{channel="small"}', values: 100000000x10 }
      - { series: 'spoolway_channel_bytes{channel="roomy"}', values: 7000000000x10 }
      - { series: 'spoolway_channel_capacity_bytes{channel="roomy"}', values: 10000000000x10 }
    alert_rule_test:
      - { alertname: SpoolwayChannelNearlyFull, eval_time: 2m, exp_alerts: [] }
      - alertname: SpoolwayChannelNearlyFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, channel: large }
            exp_annotations: { summary: Channel large is nearly full }
          - exp_labels: { severity: critical, channel: small }
            exp_annotations: { summary: Channel small is nearly full }

  - name: a failure that lasts, and not one that passes
    interval: 1m
    input_series:
      - { series: 'spoolway_failing{source="in"}', values: 1x10 }
      - { series: 'spoolway_failing{sink="out"}', values: 1 1 0 1 1 0 1 1 0 }
    alert_rule_test:
      - { alertname: SpoolwayPartFailing, eval_time: 2m, exp_alerts: [] }
      - alertname: SpoolwayPartFailing
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, source: in }
            exp_annotations: { summary: in keeps failing; /healthz has the cause }

  - name: a file set aside until it is removed, and a kept file for an hour
    interval: 1m
    input_series:
      - { series: 'spoolway_source_files_set_aside{source="renames"}', values: 0x4 1x70 0x20 }
      - { series: 'spoolway_source_files_failed_total{source="keeps"}', values: 0x4 1x90 }
    alert_rule_test:
      - { alertname: SpoolwayFilesFailing, eval_time: 3m, exp_alerts: [] }
      - alertname: SpoolwayFilesFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, source: renames }
            exp_annotations: { summary: Source renames could deliver only part of some files }
          - exp_labels: { severity: warning, source: keeps }
            exp_annotations: { summary: Source keeps could deliver only part of some files }
      - { alertname: SpoolwayFilesFailing, eval_time: 85m, exp_alerts: [] }

  - name: more of a known reason, and the first of a new one
    interval: 1m
    input_series:
      - { series: 'spoolway_events_rejected_total{sink="lake", reason="known"}', values: 0x19 3x40 }
      - { series: 'spoolway_events_rejected_total{sink="lake", reason="new"}', values: _x20 1x40 }
    alert_rule_test:
      - { alertname: SpoolwayEventsRejected, eval_time: 18m, exp_alerts: [] }
      - alertname: SpoolwayEventsRejected
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, sink: lake, reason: known }
            exp_annotations: { summary: lake rejects events as known }
          - exp_labels: { severity: warning, sink: lake, reason: new }
            exp_annotations: { summary: lake rejects events as new }
      - { alertname: SpoolwayEventsRejected, eval_time: 45m, exp_alerts: [] }

  - name: late events, also before the first scrape
    interval: 1m
    input_series:
      - { series: 'spoolway_sink_late_events_total{sink="lake"}', values: 0x20 3x30 }
      - { series: 'spoolway_sink_late_events_total{sink="new"}', values: _x20 5x30 }
      - { series: 'spoolway_sink_late_events_total{sink="timely"}', values: 0x50 }
    alert_rule_test:
      - { alertname: SpoolwayLateEvents, eval_time: 19m, exp_alerts: [] }
      - alertname: SpoolwayLateEvents
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, sink: lake }
            exp_annotations: { summary: Sink lake adds events to buckets that are marked complete }
          - exp_labels: { severity: warning, sink: new }
            exp_annotations: { summary: Sink new adds events to buckets that are marked complete }
      - { alertname: SpoolwayLateEvents, eval_time: 45m, exp_alerts: [] }

  - name: values that do not fit their columns
    interval: 1m
    input_series:
      - { series: 'spoolway_sink_values_misfit_total{sink="lake"}', values: 0x20 3x30 }
    alert_rule_test:
      - { alertname: SpoolwayValuesMisfit, eval_time: 19m, exp_alerts: [] }
      - alertname: SpoolwayValuesMisfit
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, sink: lake }
            exp_annotations: { summary: Sink lake keeps values in _rest that do not fit their columns }
      - { alertname: SpoolwayValuesMisfit, eval_time: 45m, exp_alerts: [] }

  - name: lost lines, also before the first scrape
    interval: 1m
    input_series:
      - { series: 'spoolway_source_lost_bytes_total{source="app"}', values: _x3 900x10 }
      - { series: 'spoolway_source_lost_bytes_total{source="whole"}', values: 0x13 }
    alert_rule_test:
      - { alertname: SpoolwayLinesLost, eval_time: 1m, exp_alerts: [] }
      - alertname: SpoolwayLinesLost
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, source: app }
            exp_annotations: { summary: Source app saw lines that it can no longer read }

  - name: a silent sender, but not one that restarts
    interval: 1m
    input_series:
      - { series: 'spoolway_source_senders_silent{source="edges"}', values: 0x2 2x10 }
      - { series: 'spoolway_source_senders_silent{source="brief"}', values: 0x2 1x2 0x8 }
    alert_rule_test:
      - { alertname: SpoolwaySenderSilent, eval_time: 5m, exp_alerts: [] }
      - alertname: SpoolwaySenderSilent
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, source: edges }
            exp_annotations: { summary: Source edges has not heard from 2 of its senders; markers wait }

  - name: possible repeats
    interval: 1m
    input_series:
      - { series: 'spoolway_sink_possible_repeats_total{sink="pair"}', values: 0x4 70x8 }
      - { series: 'spoolway_sink_possible_repeats_total{sink="exact"}', values: 0x13 }
    alert_rule_test:
      - { alertname: SpoolwayPossibleRepeats, eval_time: 3m, exp_alerts: [] }
      - alertname: SpoolwayPossibleRepeats
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, sink: pair }
            exp_annotations: { summary: "Sink pair gave up on events in doubt, which may arrive twice" }

  - name: damage that was found before the first scrape
    interval: 1m
    input_series:
      - { series: 'spoolway_channel_damage_total{channel="hurt"}', values: _x3 1x10 }
      - { series: 'spoolway_channel_damage_total{channel="sound"}', values: 0x13 }
    alert_rule_test:
      - { alertname: SpoolwayDamageFound, eval_time: 1m, exp_alerts: [] }
      - alertname: SpoolwayDamageFound
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, channel: hurt }
            exp_annotations: { summary: Channel hurt found damage on its disk }

  - name: a refused reload, until one works
    interval: 1m
    input_series:
      - { series: 'spoolway_reload_refused{instance="a"}', values: 0 1x9 0x5 }
    alert_rule_test:
      - { alertname: SpoolwayReloadRefused, eval_time: 3m, exp_alerts: [] }
      - alertname: SpoolwayReloadRefused
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: a runs an older config than its file }
      - { alertname: SpoolwayReloadRefused, eval_time: 13m, exp_alerts: [] }

  - name: refused events
    interval: 1m
    input_series:
      - { series: 'spoolway_source_destroyed_total{source="rises"}', values: 0x70 5x80 }
      - { series: 'spoolway_source_destroyed_total{source="early"}', values: _x70 5x80 }
      - { series: 'spoolway_source_destroyed_total{source="quiet"}', values: 0x150 }
    alert_rule_test:
      - { alertname: SpoolwayEventsDestroyed, eval_time: 65m, exp_alerts: [] }
      - alertname: SpoolwayEventsDestroyed
        eval_time: 75m
        exp_alerts:
          - exp_labels: { severity: critical, source: rises }
            exp_annotations: { summary: Source rises refused events of which no copy is kept }
          - exp_labels: { severity: critical, source: early }
            exp_annotations: { summary: Source early refused events of which no copy is kept }
      - { alertname: SpoolwayEventsDestroyed, eval_time: 140m, exp_alerts: [] }

  - name: drops of an optional channel
    interval: 1m
    input_series:
      - { series: 'spoolway_channel_dropped_total{channel="rises"}', values: 0x70 5x80 }
      - { series: 'spoolway_channel_dropped_total{channel="early"}', values: _x70 5x80 }
      - { series: 'spoolway_channel_dropped_total{channel="quiet"}', values: 0x150 }
    alert_rule_test:
      - { alertname: SpoolwayChannelDropping, eval_time: 65m, exp_alerts: [] }
      - alertname: SpoolwayChannelDropping
        eval_time: 75m
        exp_alerts:
          - exp_labels: { severity: warning, channel: rises }
            exp_annotations: { summary: Channel rises was full and went without events }
          - exp_labels: { severity: warning, channel: early }
            exp_annotations: { summary: Channel early was full and went without events }
      - { alertname: SpoolwayChannelDropping, eval_time: 140m, exp_alerts: [] }

  - name: abandoned rows
    interval: 1m
    input_series:
      - { series: 'spoolway_sink_abandoned_rows_total{sink="rises"}', values: 0x70 5x80 }
      - { series: 'spoolway_sink_abandoned_rows_total{sink="early"}', values: _x70 5x80 }
      - { series: 'spoolway_sink_abandoned_rows_total{sink="quiet"}', values: 0x150 }
    alert_rule_test:
      - { alertname: SpoolwayRowsAbandoned, eval_time: 65m, exp_alerts: [] }
      - alertname: SpoolwayRowsAbandoned
        eval_time: 75m
        exp_alerts:
          - exp_labels: { severity: critical, sink: rises }
            exp_annotations: { summary: Sink rises gave up rows that never reached their table }
          - exp_labels: { severity: critical, sink: early }
            exp_annotations: { summary: Sink early gave up rows that never reached their table }
      - { alertname: SpoolwayRowsAbandoned, eval_time: 140m, exp_alerts: [] }

  - name: dropped announcements
    interval: 1m
    input_series:
      - { series: 'spoolway_sink_announcements_dropped_total{sink="rises"}', values: 0x70 5x80 }
      - { series: 'spoolway_sink_announcements_dropped_total{sink="early"}', values: _x70 5x80 }
      - { series: 'spoolway_sink_announcements_dropped_total{sink="quiet"}', values: 0x150 }
    alert_rule_test:
      - { alertname: SpoolwayAnnouncementsDropped, eval_time: 65m, exp_alerts: [] }
      - alertname: SpoolwayAnnouncementsDropped
        eval_time: 75m
        exp_alerts:
          - exp_labels: { severity: warning, sink: rises }
            exp_annotations: { summary: Sink rises gave up telling the metastore or the webhook of folders }
          - exp_labels: { severity: warning, sink: early }
            exp_annotations: { summary: Sink early gave up telling the metastore or the webhook of folders }
      - { alertname: SpoolwayAnnouncementsDropped, eval_time: 140m, exp_alerts: [] }

  - name: an overdue marker, and not one that waits a few minutes
    interval: 1m
    input_series:
      - { series: 'spoolway_sink_marker_overdue_seconds{sink="held"}', values: 0+60x20 0x5 }
      - { series: 'spoolway_sink_marker_overdue_seconds{sink="brief"}', values: 0x12 0+60x6 0x6 }
    alert_rule_test:
      - { alertname: SpoolwayMarkerOverdue, eval_time: 14m, exp_alerts: [] }
      - alertname: SpoolwayMarkerOverdue
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: warning, sink: held }
            exp_annotations: { summary: A marker of sink held is more than 15 minutes overdue }
      - { alertname: SpoolwayMarkerOverdue, eval_time: 23m, exp_alerts: [] }

  - name: possible repeats of a source
    interval: 1m
    input_series:
      - { series: 'spoolway_source_possible_repeats_total{source="rises"}', values: 0x70 5x80 }
      - { series: 'spoolway_source_possible_repeats_total{source="early"}', values: _x70 5x80 }
      - { series: 'spoolway_source_possible_repeats_total{source="quiet"}', values: 0x150 }
    alert_rule_test:
      - { alertname: SpoolwaySourceRepeats, eval_time: 65m, exp_alerts: [] }
      - alertname: SpoolwaySourceRepeats
        eval_time: 75m
        exp_alerts:
          - exp_labels: { severity: warning, source: rises }
            exp_annotations: { summary: Source rises read lines that it may have read before }
          - exp_labels: { severity: warning, source: early }
            exp_annotations: { summary: Source early read lines that it may have read before }
      - { alertname: SpoolwaySourceRepeats, eval_time: 140m, exp_alerts: [] }

  - name: events that a collector lost
    interval: 1m
    input_series:
      - { series: 'spoolway_sink_lost_events_total{sink="rises"}', values: 0x70 5x80 }
      - { series: 'spoolway_sink_lost_events_total{sink="early"}', values: _x70 5x80 }
      - { series: 'spoolway_sink_lost_events_total{sink="quiet"}', values: 0x150 }
    alert_rule_test:
      - { alertname: SpoolwayEventsLost, eval_time: 65m, exp_alerts: [] }
      - alertname: SpoolwayEventsLost
        eval_time: 75m
        exp_alerts:
          - exp_labels: { severity: critical, sink: rises }
            exp_annotations: { summary: Sink rises cannot send again what a collector has lost }
          - exp_labels: { severity: critical, sink: early }
            exp_annotations: { summary: Sink early cannot send again what a collector has lost }
      - { alertname: SpoolwayEventsLost, eval_time: 140m, exp_alerts: [] }
