//! Copies one log's events into a target log, which must be empty or an unfinished copy.
//!
//! The copy is written under a claim, in full frames. Its records depend only on the source, so a
//! second attempt writes the same bytes, and the first attempt's in-flight appends are void.

use std::collections::VecDeque;

use super::{
    Appender, EventLog, FencePosition, FrameBuilder, LogError, Nonce, Offset, Partition,
    PartitionCursor, ReaderRole, Record, RecordHeader, read_to_offset, verify_partition,
};

/// Bounds the memory that is buffered between two writes.
const RECORDS_PER_READ: Offset = 64;

/// The copy of one partition. Call `start_copy`, `copy_frames` and `finish_copy` in that order.
pub struct Transfer<'a> {
    source: &'a dyn EventLog,
    source_end: Offset,
    identity: Nonce,
    appender: Appender<'a>,
    /// The target's position after each accepted record that earlier attempts wrote.
    existing_positions: VecDeque<FencePosition>,
}

impl<'a> Transfer<'a> {
    /// Writes nothing. Fails if `target` has records of a different log.
    pub async fn prepare_copy(
        source: &'a dyn EventLog,
        target: &'a dyn EventLog,
        partition: Partition,
    ) -> Result<Self, LogError> {
        let start = PartitionCursor::from_start(ReaderRole::Audit, partition);
        let source_end =
            verify_partition(source, start.role, partition, &start.position, "").await?;
        let mut source_cursor = start;
        read_to_offset(source, &mut source_cursor, source_end.min(1), |_, _| Ok(())).await?;
        // A server that was stopped during its first start may not have claimed every partition.
        let identity = source_cursor.position.identity.unwrap_or(Nonce(1));

        let mut cursor = start;
        let mut existing_positions = VecDeque::new();
        let end = verify_partition(target, start.role, partition, &start.position, "").await?;
        let mut position = FencePosition::default();
        read_to_offset(target, &mut cursor, end, |stored, record| {
            position.advance_past(record);
            position.next_offset = stored.offset + 1;
            existing_positions.push_back(position);
            Ok(())
        })
        .await?;
        if end > 0 && cursor.position.identity != Some(identity) {
            return Err(make_foreign_log_error(partition));
        }
        let appender = Appender { log: target, cursor, nonce: Nonce::TRANSFER };
        Ok(Self { source, source_end, identity, appender, existing_positions })
    }

    /// Whether an earlier attempt completed `start_copy`.
    pub fn has_started(&self) -> bool {
        self.existing_positions.len() >= 2
    }

    /// Whether an earlier attempt completed `finish_copy`.
    pub fn has_finished(&self) -> bool {
        let leader = self.appender.cursor.position.owner;
        leader.is_some_and(|leader| leader != Nonce::TRANSFER && leader != self.identity)
    }

    /// No node can lead the target between this call and `finish_copy`.
    pub async fn start_copy(&mut self) -> Result<(), LogError> {
        self.ensure_record(&make_claim(self.identity, None)).await?;
        self.ensure_record(&make_claim(Nonce::TRANSFER, Some(self.identity))).await.map(drop)
    }

    /// Calls `on_progress` with the number of source records in each completed read.
    pub async fn copy_frames(&mut self, on_progress: impl Fn(u64)) -> Result<(), LogError> {
        let partition = self.appender.cursor.partition;
        let mut cursor = PartitionCursor::from_start(ReaderRole::Audit, partition);
        let mut frame = None::<FrameBuilder>;
        let mut frame_count = 0;
        while cursor.position.next_offset < self.source_end {
            let record_count = RECORDS_PER_READ.min(self.source_end - cursor.position.next_offset);
            let end = cursor.position.next_offset + record_count;
            let mut full_frames = Vec::new();
            read_to_offset(self.source, &mut cursor, end, |_, record| {
                // Frames are merged but never split, because a decision must stay in one frame.
                while record.has_events()
                    && !frame.as_mut().is_some_and(|builder| builder.try_copy_events(record))
                {
                    let header =
                        RecordHeader::Frame { nonce: Nonce::TRANSFER, frame_index: frame_count };
                    full_frames.extend(
                        frame.replace(FrameBuilder::with_header(
                            record.get_format_version(),
                            header,
                        )),
                    );
                    frame_count += 1;
                }
                Ok(())
            })
            .await?;
            for frame in full_frames {
                self.ensure_record(&frame.finish_record()).await?;
            }
            on_progress(record_count);
        }
        if let Some(frame) = frame {
            self.ensure_record(&frame.finish_record()).await?;
        }
        Ok(())
    }

    /// Returns the target position that corresponds to the end of the source.
    pub async fn finish_copy(mut self) -> Result<FencePosition, LogError> {
        self.ensure_record(&make_claim(Nonce(!self.identity.0), Some(Nonce::TRANSFER))).await
    }

    async fn ensure_record(&mut self, record: &Record) -> Result<FencePosition, LogError> {
        let partition = self.appender.cursor.partition;
        let position = match self.existing_positions.pop_front() {
            Some(position) => {
                Some(position).filter(|position| position.last_checksum == record.checksum)
            }
            None => {
                let log_failure = |error: &LogError| tracing::warn!(%partition, %error, "the append failed; retrying");
                let is_accepted =
                    self.appender.commit_record(record, |_, _| Ok(()), log_failure).await?;
                is_accepted.then_some(self.appender.cursor.position)
            }
        };
        position.ok_or_else(|| make_foreign_log_error(partition))
    }
}

/// Always in format 1, so that the copy's bytes do not depend on which version resumes it.
fn make_claim(nonce: Nonce, replaces: Option<Nonce>) -> Record {
    FrameBuilder::with_header(1, RecordHeader::Claim { nonce, replaces }).finish_record()
}

fn make_foreign_log_error(partition: Partition) -> LogError {
    LogError::Fatal(format!(
        "partition {partition} of the topic holds records that are not from this log; give --topic a new name"
    ))
}
