//! The settings that each topic must have, and the check of those that a broker reports.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;

/// From this many replicas on, replication replaces the flush.
pub(super) const REPLICA_COUNT: usize = 3;

/// Redpanda does not report these: it replicates by Raft, which has no such settings.
const MAY_BE_UNREPORTED: [&str; 3] =
    ["unclean.leader.election.enable", "min.insync.replicas", "flush.messages"];

pub(super) static SETTINGS: LazyLock<SettingsFile> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../kafka/topic.toml")).expect("every Kafka test reads it")
});

/// A name and its value.
pub(super) type Setting = (&'static str, &'static str);

#[derive(Deserialize)]
pub(super) struct SettingsFile {
    durability: Durability,
    pub log: TopicSettings,
    pub outbox: TopicSettings,
    pub leases: TopicSettings,
}

#[derive(Deserialize)]
struct Durability {
    replicated: BTreeMap<String, String>,
    unreplicated: BTreeMap<String, String>,
}

#[derive(Deserialize)]
pub(super) struct TopicSettings {
    required: BTreeMap<String, String>,
    tuning: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Default)]
pub(super) struct CheckResult {
    /// Each with its required value.
    pub unsafe_settings: Vec<Setting>,
    pub unreported_names: Vec<&'static str>,
}

impl TopicSettings {
    fn list_required(&'static self, replica_count: usize) -> impl Iterator<Item = Setting> {
        let Durability { replicated, unreplicated } = &SETTINGS.durability;
        let durability = if replica_count >= REPLICA_COUNT { replicated } else { unreplicated };
        self.required.iter().chain(durability).map(|(name, value)| (&**name, &**value))
    }

    /// For each setting of a new topic, its values in order of preference.
    pub fn list_candidates(&'static self, replica_count: usize) -> Vec<Vec<Setting>> {
        let tuning = self
            .tuning
            .iter()
            .map(|(name, values)| values.iter().map(|value| (&**name, &**value)).collect());
        self.list_required(replica_count).map(|setting| vec![setting]).chain(tuning).collect()
    }

    pub fn check_values<'a>(
        &'static self,
        replica_count: usize,
        get_value: impl Fn(&str) -> Option<&'a str>,
    ) -> CheckResult {
        let get_number = |name| get_value(name).and_then(|value| value.parse::<i64>().ok());
        let has_safe_alternative = |setting| match setting {
            ("min.insync.replicas", _) => {
                get_number("min.insync.replicas") > Some(2)
                    || get_number("flush.messages") == Some(1)
            }
            ("cleanup.policy", "compact") => {
                ["retention.ms", "retention.bytes"].map(get_number) == [Some(-1); 2]
            }
            _ => false,
        };
        let mut result = CheckResult::default();
        for setting @ (name, expected) in self.list_required(replica_count) {
            match get_value(name) {
                None if MAY_BE_UNREPORTED.contains(&name) => result.unreported_names.push(name),
                actual if actual == Some(expected) || has_safe_alternative(setting) => {}
                _ => result.unsafe_settings.push(setting),
            }
        }
        if get_number("max.message.bytes").is_some_and(|bytes| bytes < 1_000_000) {
            result.unsafe_settings.push(("max.message.bytes", "1048588"));
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNLIMITED_RETENTION: [Setting; 3] =
        [("retention.ms", "-1"), ("retention.bytes", "-1"), ("cleanup.policy", "delete")];

    fn find_unsafe_settings(
        topic: &'static TopicSettings,
        replica_count: usize,
        reported: &[Setting],
    ) -> Vec<Setting> {
        let get_value =
            |name: &str| reported.iter().find(|setting| setting.0 == name).map(|setting| setting.1);
        topic.check_values(replica_count, get_value).unsafe_settings
    }

    fn find_unsafe_log_settings(
        replica_count: usize,
        in_sync: &'static str,
        flush: &'static str,
    ) -> Vec<Setting> {
        let durability = [("min.insync.replicas", in_sync), ("flush.messages", flush)];
        find_unsafe_settings(
            &SETTINGS.log,
            replica_count,
            &[&durability[..], &UNLIMITED_RETENTION].concat(),
        )
    }

    #[test]
    fn three_replicas_require_two_in_sync_or_flush() {
        assert_eq!(find_unsafe_log_settings(3, "1", "1000"), [("min.insync.replicas", "2")]);
        assert_eq!(find_unsafe_log_settings(3, "2", "1000"), []);
        assert_eq!(find_unsafe_log_settings(5, "3", "1000"), []);
        assert_eq!(find_unsafe_log_settings(3, "1", "1"), []);
    }

    /// Kafka caps `min.insync.replicas` at the replica count.
    #[test]
    fn fewer_replicas_require_flush() {
        assert_eq!(find_unsafe_log_settings(1, "2", "1000"), [("flush.messages", "1")]);
        assert_eq!(find_unsafe_log_settings(2, "1", "1"), []);
    }

    #[test]
    fn unreported_replication_settings_are_accepted_but_unreported_retention_is_not() {
        assert_eq!(
            [1, 3].map(|count| find_unsafe_settings(&SETTINGS.log, count, &UNLIMITED_RETENTION)),
            [[], []]
        );
        assert_eq!(
            find_unsafe_settings(&SETTINGS.log, 3, &UNLIMITED_RETENTION[1..]),
            [("retention.ms", "-1")]
        );
    }

    #[test]
    fn outbox_topic_must_not_expire_records() {
        for policy in ["delete", "compact,delete"] {
            let reported = [("cleanup.policy", policy), ("retention.ms", "604800000")];
            assert_eq!(
                find_unsafe_settings(&SETTINGS.outbox, 1, &reported),
                [("cleanup.policy", "compact")]
            );
        }
        assert_eq!(find_unsafe_settings(&SETTINGS.outbox, 1, &UNLIMITED_RETENTION), []);
    }
}
