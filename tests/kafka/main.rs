//! The Kafka source and sink. The cases that need a broker share a real one.

#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "kafka")]
mod broker;
mod keys;
#[cfg(feature = "kafka")]
mod properties;
#[cfg(feature = "kafka")]
mod sink;
#[cfg(feature = "kafka")]
mod source;

#[cfg(feature = "kafka")]
#[test]
#[ignore = "needs Kafka's and Flume's jars"]
fn against_a_real_broker() {
    let mut broker = broker::Broker::start();
    let lanes: [&[fn(&broker::Broker)]; 3] = [
        &[source::one_agent_is_exactly_once_through_kills, source::a_group_survives_a_killed_agent],
        &[
            source::records_become_events,
            source::a_handover_repeats_nothing,
            source::latest_is_remembered,
            source::a_topic_made_anew_is_read_from_its_start,
            source::deleted_records_are_reported,
        ],
        &[
            sink::headers_steer_records_and_bad_ones_are_kept,
            sink::tls_and_sasl_work_and_hide_the_password,
            sink::flume_reads_and_writes_the_same_event_format,
            properties::a_sink_a_source_and_a_channel_pass_events_on,
        ],
    ];
    std::thread::scope(|scope| {
        for lane in lanes {
            scope.spawn(|| lane.iter().for_each(|case| case(&broker)));
        }
    });
    sink::a_broker_restart_is_ridden_out(&mut broker);
}
