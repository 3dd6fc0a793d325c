//! Checks that no counter of loss or repeats lacks an alert in `config/prometheus-alerts.yml`.

use super::Metric;

const RULES: &str = include_str!("../../config/prometheus-alerts.yml");
const RULE_TESTS: &str = include_str!("../../tests/ops/alerts.test.yml");
const GUIDE: &str = include_str!("../../docs/guides/monitoring.md");

/// The counters that need no alert of their own. Every other counter must have one.
const WITHOUT_ALERT: &[Metric] = &[
    // These count work.
    Metric::SourceEvents,
    Metric::SourceBytes,
    Metric::SourceFiles,
    Metric::SourceFilesMended,
    Metric::ChannelSyncs,
    Metric::SinkEvents,
    Metric::SinkEventsPlaced,
    Metric::SinkObjects,
    Metric::SinkBytes,
    Metric::SinkRowsReadAgain,
    Metric::SinkPartitions,
    Metric::SinkWebhookCalls,
    Metric::SinkCommits,
    // These count what the config asks for, or a value that the input lacks.
    Metric::SourceFiltered,
    Metric::SourceUnmatched,
    Metric::SinkValuesAbsent,
    Metric::SinkValuesUnreadable,
    Metric::SinkNullPartitionEvents,
    // These count attempts that are made again. `SpoolwayPartFailing` fires if they keep failing.
    Metric::SourceErrors,
    Metric::SinkErrors,
    Metric::SinkCommitConflicts,
    // `SpoolwayEventsRejected` covers these events, by their reason.
    Metric::SinkKeptAside,
    // Each of these files also counts as failed, which has an alert.
    Metric::SourceFilesBroken,
];

#[test]
fn every_counter_of_loss_or_repeats_has_a_tested_alert() {
    for metric in Metric::ALL.iter().filter(|metric| !WITHOUT_ALERT.contains(metric)) {
        let (_, name, _) = metric.describe();
        let mut lines = RULES.lines().filter(|line| !line.trim_start().starts_with('#'));
        let has_alert = lines.any(|line| line.contains(name)) && RULE_TESTS.contains(name);
        assert!(
            has_alert || !name.ends_with("_total"),
            "give {name} an alert and a test of it, or list it in WITHOUT_ALERT if it counts \
             neither loss nor repeats"
        );
    }
}

#[test]
fn the_guide_says_what_to_do_about_each_alert() {
    for alert in RULES.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(GUIDE.contains(&format!("| `{alert}` |")), "{alert} is not in the guide");
    }
}
