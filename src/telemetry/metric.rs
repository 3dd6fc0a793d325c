//! Every figure that a part reports. The names are a public contract.

use super::Role;

macro_rules! metrics {
    ($($variant:ident: $role:ident $name:literal $help:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Metric {
            $($variant,)*
        }

        impl Metric {
            pub const ALL: &[Metric] = &[$(Metric::$variant,)*];

            /// Returns the kind of part that has the metric, its name and its help text. Counters
            /// end in `_total`.
            pub fn describe(self) -> (Role, &'static str, &'static str) {
                match self {
                    $(Metric::$variant => (Role::$role, $name, $help),)*
                }
            }
        }
    };
}

metrics! {
    SourceEvents: Source "spoolway_source_events_total" "Events taken in.",
    SourceBytes: Source "spoolway_source_bytes_total" "Bytes of the events taken in.",
    SourceFiltered: Source "spoolway_source_filtered_total" "Events that an interceptor or a selector was told to drop.",
    SourceUnmatched: Source "spoolway_source_unmatched_total" "Events that went on as they were, since a regex_extractor or a parser found no match.",
    SourceDestroyed: Source "spoolway_source_destroyed_total" "Events that a source refused, and that no sink keeps.",
    SourceErrors: Source "spoolway_source_errors_total" "Failed attempts to read or retire input.",
    SourceLagEvents: Source "spoolway_source_lag_events" "Offsets not yet read in the Kafka partitions that it holds.",
    SourceFiles: Source "spoolway_source_files_total" "Spool files and objects read to their end.",
    SourceFilesFailed: Source "spoolway_source_files_failed_total" "Files with a part that could not be delivered.",
    SourceFilesBroken: Source "spoolway_source_files_broken_total" "Failed files that could not be read to their end.",
    SourceFilesMended: Source "spoolway_source_files_mended_total" "Broken objects that another version has replaced.",
    SourceFilesWaiting: Source "spoolway_source_files_waiting" "Spool files and objects seen and not yet read.",
    SourceFilesSetAside: Source "spoolway_source_files_set_aside" "Files named .FAILED that are in the spool folder now.",
    SourceFilesFollowed: Source "spoolway_source_files_followed" "Files that a taildir source follows.",
    SourceUnreadBytes: Source "spoolway_source_unread_bytes" "Bytes of followed files that were seen and are not yet read.",
    SourceLostBytes: Source "spoolway_source_lost_bytes_total" "Bytes of followed files and of objects that were seen and can no longer be read.",
    SourcePossibleRepeats: Source "spoolway_source_possible_repeats_total" "Events that a source has read on weak evidence that they are new, and that may so arrive twice.",
    SourceSenders: Source "spoolway_source_senders" "Agents that send to an avro source, and that markers wait for.",
    SourceSendersSilent: Source "spoolway_source_senders_silent" "Those of them that have not been heard for a minute.",
    ChannelBytes: Channel "spoolway_channel_bytes" "Bytes that some sink still needs.",
    ChannelCapacity: Channel "spoolway_channel_capacity_bytes" "The configured capacity.",
    ChannelSyncs: Channel "spoolway_channel_syncs_total" "Syncs of the log.",
    ChannelDamage: Channel "spoolway_channel_damage_total" "Damaged ranges and state files found.",
    ChannelDropped: Channel "spoolway_channel_dropped_total" "Events that an optional channel went without, being full.",
    SinkEvents: Sink "spoolway_sink_events_total" "Events published, rejected ones included.",
    SinkKeptAside: Sink "spoolway_sink_kept_aside_total" "Rejected events that a sink has kept.",
    SinkUnreplayedEvents: Sink "spoolway_sink_unreplayed_events" "Rejected events that have not been replayed, also those of earlier runs.",
    SinkEventsPlaced: Sink "spoolway_sink_events_placed_total" "Events that a sink has read and given to an open object.",
    SinkObjects: Sink "spoolway_sink_objects_total" "Objects published.",
    SinkBytes: Sink "spoolway_sink_bytes_total" "Bytes published, after encoding.",
    SinkValuesAbsent: Sink "spoolway_sink_values_absent_total" "Parquet values that are null because their field, header or column was not there.",
    SinkValuesUnreadable: Sink "spoolway_sink_values_unreadable_total" "Parquet values that on_error made null.",
    SinkValuesMisfit: Sink "spoolway_sink_values_misfit_total" "Parquet values that are in _rest because they do not fit their column's type.",
    SinkRowsReadAgain: Sink "spoolway_sink_rows_read_again_total" "Parquet rows that were read from the channel a second time, to build their object.",
    SinkNullPartitionEvents: Sink "spoolway_sink_null_partition_events_total" "Events that had no value for a KEY= folder.",
    SinkPartitions: Sink "spoolway_sink_partitions_total" "Partitions added to a Hive metastore.",
    SinkWebhookCalls: Sink "spoolway_sink_webhook_calls_total" "Complete buckets that the webhook has taken.",
    SinkAnnouncementsWaiting: Sink "spoolway_sink_announcements_waiting" "Folders that the metastore or the webhook has yet to take.",
    SinkAnnouncementsDropped: Sink "spoolway_sink_announcements_dropped_total" "Folders that the metastore or the webhook will not be told of.",
    SinkCommits: Sink "spoolway_sink_commits_total" "Snapshots added to an Iceberg table.",
    SinkCommitConflicts: Sink "spoolway_sink_commit_conflicts_total" "Commits in which another writer came first.",
    SinkUncommittedRows: Sink "spoolway_sink_uncommitted_rows" "Rows in published files that are not yet in their table.",
    SinkAbandonedRows: Sink "spoolway_sink_abandoned_rows_total" "Published rows whose file was deleted before their commit.",
    SinkErrors: Sink "spoolway_sink_errors_total" "Failed attempts to publish.",
    SinkLateEvents: Sink "spoolway_sink_late_events_total" "Events for a bucket that already had its marker.",
    SinkMarkerOverdueSeconds: Sink "spoolway_sink_marker_overdue_seconds" "How long ago the grace ended of the bucket that has waited longest for its marker.",
    SinkInDoubtEvents: Sink "spoolway_sink_in_doubt_events" "Events that may have reached an agent which has not answered since.",
    SinkPossibleRepeats: Sink "spoolway_sink_possible_repeats_total" "Events that were sent again although an agent may have published them.",
    SinkUnpublishedEvents: Sink "spoolway_sink_unpublished_events" "Events that a collector has acknowledged and has not yet reported as published.",
    SinkLostEvents: Sink "spoolway_sink_lost_events_total" "Events that a collector lost before it reported them published, and that the channel had no room to keep.",
    SinkLagEvents: Sink "spoolway_sink_lag_events" "Events in the channel that are not yet published.",
    SinkLagSeconds: Sink "spoolway_sink_lag_seconds" "How long the oldest of them has waited.",
}
