//! Reads the whole log, checks its invariants, and compares it with SQL. It writes nothing.

mod comparison;
mod invariants;
mod money;
mod report;

use std::time::Duration;

use indicatif::ProgressBar;
use tokio::time::{Instant, sleep};

use self::{comparison::ExpectedRows, money::check_money_totals};
pub use self::{
    invariants::Invariants,
    report::{AuditReport, Counts, Difference, Verdict},
};
use crate::{
    domain::Event,
    event_log::{
        EventLog, LogError, LogIdentity, Offset, PerPartition, ReaderRole, StoredRecord,
        read_events,
    },
    projection::{DATABASE_DESCRIPTION, Database, Snapshot},
};

/// An empty database may be the wrong one, or its projector may not have committed a batch yet.
/// After an upgrade, the projector may likewise still be backfilling rows.
const PROJECTOR_TIMEOUT: Duration = Duration::from_secs(3);

/// Compares SQL with the log up to the projected offsets, so lag is never a difference.
pub async fn run_audit(
    log: &dyn EventLog,
    database: &Database,
    progress_bar: &ProgressBar,
    report: &mut AuditReport,
) -> Result<(), LogError> {
    let snapshot = match open_snapshot(log, database).await {
        Ok(snapshot) => Some(snapshot),
        Err(error) => {
            report.obstacles.push(error.to_string());
            None
        }
    };
    let identity = snapshot
        .as_ref()
        .and_then(|snapshot| snapshot.log_identity)
        .unwrap_or(LogIdentity::new_empty(log.get_backend()));
    let projected_offsets = identity.get_next_offsets();
    let end_offsets = log.fetch_end_offsets().await?;
    report.records = end_offsets.iter().map(|(_, end)| end).sum();
    report.records_not_projected = end_offsets.count_records_after(&projected_offsets);

    let mut invariants = Invariants::default();
    let mut expected_rows = ExpectedRows::default();
    progress_bar.set_message("replaying the log");
    let replay_result =
        replay_events(log, &end_offsets, progress_bar, |record, format_version, event| {
            let result = invariants.check_event(record.partition, format_version, event);
            report.differences.extend(result.err());
            if record.offset < projected_offsets[record.partition] {
                expected_rows.add_event(record, event);
            }
        })
        .await;
    report.counts = invariants.get_counts();
    replay_result?;

    let Some(mut snapshot) = snapshot else { return Ok(()) };
    if snapshot.log_identity.is_none() && report.counts.sales + report.counts.draws > 0 {
        report.obstacles.push("nothing has been projected into this database yet".into());
    }
    // The snapshot ends with the comparison, before the second replay.
    let comparison = async {
        report.differences.extend(check_money_totals(&mut snapshot).await?);
        expected_rows.compare_with_snapshot(snapshot, progress_bar, &mut report.rows_compared).await
    };
    match comparison.await {
        Err(error) => report.obstacles.push(error.to_string()),
        Ok(mut mismatches) => {
            // Only hashes were kept, so a second replay recovers the expected rows.
            if mismatches.has_unresolved_rows() {
                progress_bar.set_message("naming differences");
                replay_events(log, &projected_offsets, progress_bar, |record, _, event| {
                    mismatches.resolve_rows(record, event)
                })
                .await?;
            }
            report.differences.extend(mismatches.into_differences());
        }
    }
    Ok(())
}

async fn open_snapshot(log: &dyn EventLog, database: &Database) -> anyhow::Result<Snapshot> {
    let mut snapshot = match database.begin_snapshot().await {
        Err(_) if database.has_pending_migrations().await => anyhow::bail!(
            "the database has an earlier schema; run `seckill serve` or `seckill project` to migrate it"
        ),
        result => result?,
    };
    let started_at = Instant::now();
    while (snapshot.log_identity.is_none() || snapshot.has_pending_backfill)
        && started_at.elapsed() < PROJECTOR_TIMEOUT
    {
        drop(snapshot);
        sleep(PROJECTOR_TIMEOUT / 30).await;
        snapshot = database.begin_snapshot().await?;
    }
    if let Some(identity) = &snapshot.log_identity {
        identity.verify_log(log, ReaderRole::Audit, DATABASE_DESCRIPTION).await?;
    }
    anyhow::ensure!(
        snapshot.log_identity.is_none() || !snapshot.has_pending_backfill,
        "rows are missing after an upgrade; run `seckill serve` or `seckill project` until the \
         backfill completes"
    );
    Ok(snapshot)
}

/// Calls `on_event` with each event, its record and that record's format version.
async fn replay_events(
    log: &dyn EventLog,
    end_offsets: &PerPartition<Offset>,
    progress_bar: &ProgressBar,
    mut on_event: impl FnMut(&StoredRecord, u8, &Event),
) -> Result<(), LogError> {
    progress_bar.reset();
    progress_bar.set_length(end_offsets.iter().map(|(_, end)| end).sum());
    let mut last_position = None;
    let mut format_version = 0;
    read_events(log, end_offsets, |record, event| {
        let position = Some((record.partition, record.offset));
        if std::mem::replace(&mut last_position, position) != position {
            progress_bar.inc(1);
            let decoded = record.decode_record().expect("`read_events` has decoded the record");
            format_version = decoded.get_format_version();
        }
        on_event(record, format_version, event);
    })
    .await
}
