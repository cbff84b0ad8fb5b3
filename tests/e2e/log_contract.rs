//! The `EventLog` contract, tested on SQLite and on Kafka.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, future::join_all};
use seckill::event_log::{kafka::KafkaLog, sqlite::SqliteLog, *};

use crate::support::{Deployment, TEST_TIMEOUT};

test_on_both_backends![
    missing_log_is_created_only_on_request,
    offsets_start_at_zero_and_records_persist_after_close,
    stream_starts_at_the_given_offset_and_waits_for_appends,
    streams_of_one_role_are_independent,
    records_of_maximum_frame_size_are_accepted,
    fence_rejects_stale_leader_and_duplicate_frames,
    undecodable_record_is_a_fatal_error,
];

async fn open_log(deployment: &Deployment, if_missing: IfMissing) -> Option<Arc<dyn EventLog>> {
    let Some(brokers) = deployment.settings.get("KAFKA").cloned() else {
        let log = SqliteLog::open(&deployment.directory.path().join("log.sqlite"), if_missing)
            .await
            .unwrap();
        return log.map(|log| Arc::new(log) as _);
    };
    let settings = kafka::KafkaSettings {
        brokers,
        topic: deployment.settings["TOPIC"].clone(),
        user_properties: BTreeMap::new(),
    };
    KafkaLog::open(&settings, if_missing).await.unwrap().map(|log| Arc::new(log) as _)
}

async fn create_log(deployment: &Deployment) -> Arc<dyn EventLog> {
    open_log(deployment, IfMissing::Create).await.unwrap()
}

fn get_partition(number: u8) -> Partition {
    Partition::from_number(number).unwrap()
}

async fn take_records(records: &mut RecordStream, count: usize) -> Vec<(Offset, Bytes)> {
    let mut taken = Vec::new();
    while taken.len() < count {
        let batch =
            tokio::time::timeout(TEST_TIMEOUT, records.next()).await.unwrap().unwrap().unwrap();
        taken.extend(batch.into_iter().map(|stored| (stored.offset, stored.bytes)));
    }
    taken
}

async fn missing_log_is_created_only_on_request(deployment: &mut Deployment) {
    for _ in 0..2 {
        assert!(open_log(deployment, IfMissing::Report).await.is_none());
    }
    assert_eq!(
        create_log(deployment).await.fetch_offset_ranges(&Partition::list_all()).await.unwrap(),
        vec![0..0; 16]
    );
    assert!(open_log(deployment, IfMissing::Report).await.is_some());
}

async fn offsets_start_at_zero_and_records_persist_after_close(deployment: &mut Deployment) {
    for offset in 0..3 {
        let log = create_log(deployment).await;
        let appends = Partition::list_all()
            .map(|partition| log.append_record(partition, format!("{partition}:{offset}").into()));
        assert_eq!(join_all(appends).await, vec![Ok(offset); 16]);
        log.close_log().await;
    }
    let log = create_log(deployment).await;
    assert_eq!(
        log.fetch_offset_ranges(&[get_partition(15), get_partition(0)]).await.unwrap(),
        [0..3, 0..3]
    );
    let read =
        take_records(&mut log.read_records(ReaderRole::Audit, vec![(get_partition(9), 0)]), 3)
            .await;
    assert_eq!(read, [(0, "9:0".into()), (1, "9:1".into()), (2, "9:2".into())]);
}

async fn stream_starts_at_the_given_offset_and_waits_for_appends(deployment: &mut Deployment) {
    let log = create_log(deployment).await;
    for record in ["a", "b"] {
        log.append_record(get_partition(1), record.into()).await.unwrap();
    }
    let mut records =
        log.read_records(ReaderRole::Projector, vec![(get_partition(1), 1), (get_partition(2), 0)]);
    assert_eq!(take_records(&mut records, 1).await, [(1, "b".into())]);
    let (read, _) = tokio::join!(
        take_records(&mut records, 1),
        log.append_record(get_partition(2), "c".into())
    );
    assert_eq!(read, [(0, "c".into())]);
}

async fn streams_of_one_role_are_independent(deployment: &mut Deployment) {
    let log = create_log(deployment).await;
    let readers = Partition::list_all().map(async |partition| {
        for offset in 0..4_u64 {
            log.append_record(partition, offset.to_string().into()).await.unwrap();
        }
        for start in [2, 0, 3, 1] {
            let first = take_records(
                &mut log.read_records(ReaderRole::Authority, vec![(partition, start)]),
                1,
            )
            .await
            .remove(0);
            assert_eq!(first, (start, start.to_string().into()));
        }
    });
    join_all(readers).await;
}

async fn records_of_maximum_frame_size_are_accepted(deployment: &mut Deployment) {
    let log = create_log(deployment).await;
    let records: Vec<(Offset, Bytes)> =
        (0..5).map(|offset| (offset, vec![offset as u8; 800_000].into())).collect();
    for (offset, bytes) in &records {
        assert_eq!(log.append_record(get_partition(0), bytes.clone()).await, Ok(*offset));
    }
    assert!(
        take_records(&mut log.read_records(ReaderRole::Audit, vec![(get_partition(0), 0)]), 5)
            .await
            == records
    );
}

async fn collect_accepted_offsets(
    log: &dyn EventLog,
    records: &[Bytes],
) -> Result<Vec<Offset>, LogError> {
    for record in records {
        log.append_record(get_partition(4), record.clone()).await.unwrap();
    }
    let mut cursor = PartitionCursor {
        role: ReaderRole::Audit,
        partition: get_partition(4),
        position: FencePosition::default(),
    };
    let mut accepted = Vec::new();
    let collect_offset = |stored: &StoredRecord, _: &Record| {
        accepted.push(stored.offset);
        Ok(())
    };
    read_to_offset(log, &mut cursor, records.len() as u64, collect_offset).await.map(|()| accepted)
}

async fn fence_rejects_stale_leader_and_duplicate_frames(deployment: &mut Deployment) {
    let old = Nonce(1);
    let new = Nonce(2);
    let make_frame = |nonce, frame_index| FrameBuilder::new(nonce, frame_index).finish_record();
    let records = [
        Record::new_claim(old, None),
        make_frame(old, 0),
        make_frame(old, 0),
        Record::new_claim(new, Some(old)),
        make_frame(old, 1),
        make_frame(new, 0),
    ];
    let records = records.map(|record| record.as_bytes().clone());
    assert_eq!(
        collect_accepted_offsets(&*create_log(deployment).await, &records).await,
        Ok(vec![0, 1, 3, 5])
    );
}

async fn undecodable_record_is_a_fatal_error(deployment: &mut Deployment) {
    let records =
        [Record::new_claim(Nonce(1), None).as_bytes().clone(), "someone else's message".into()];
    let cause = "the log is damaged at partition 4, offset 1: the record's checksum is wrong";
    assert_eq!(
        collect_accepted_offsets(&*create_log(deployment).await, &records).await,
        Err(LogError::Fatal(cause.into()))
    );
}
