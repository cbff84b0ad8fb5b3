//! Creates a topic within the broker's policy, and rejects one that could lose records.

use std::{sync::Arc, time::Duration};

use rdkafka::{
    admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication},
    error::RDKafkaErrorCode,
};
use tokio::time::{Instant, sleep};

use super::{
    client::{self, ADMIN, KafkaSettings, LoggingContext, make_unavailable_error, run_blocking},
    metadata::{MetadataClient, TopicLayout},
    topic_settings::{REPLICA_COUNT, Setting, TopicSettings},
};
use crate::event_log::{IfMissing, LogError};

const ADMIN_TIMEOUT: Duration = Duration::from_secs(20);
const CREATION_POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(super) struct TopicSpec<'a> {
    pub name: &'a str,
    /// `None` is the broker's default.
    pub partition_count: Option<u8>,
    /// `None` for a tenant's topic, whose settings are not checked.
    pub settings: Option<&'static TopicSettings>,
}

struct TopicAdmin<'a> {
    client: AdminClient<LoggingContext>,
    spec: &'a TopicSpec<'a>,
    brokers: &'a str,
}

/// `Ok(false)` if the topic does not exist and was not to be created.
pub(super) async fn prepare_topic(
    settings: &KafkaSettings,
    metadata: &Arc<MetadataClient>,
    spec: &TopicSpec<'_>,
    if_missing: IfMissing,
) -> Result<bool, LogError> {
    let fetch_layout = || {
        let (metadata, name) = (Arc::clone(metadata), spec.name.to_owned());
        run_blocking(move || metadata.fetch_layout(&name))
    };
    let mut layout = fetch_layout().await?;
    if !layout.exists() && if_missing == IfMissing::Report {
        return Ok(false);
    }
    let client = client::create_client(&settings.build_config(&ADMIN))?;
    let admin = TopicAdmin { client, spec, brokers: &settings.brokers };
    let mut rejected_settings = Vec::new();
    if !layout.exists() {
        rejected_settings = admin.create_topic(layout.broker_count.min(REPLICA_COUNT)).await?;
        // Brokers learn of a new topic a little after the controller has responded.
        let deadline = Instant::now() + ADMIN_TIMEOUT;
        while !layout.exists() {
            if Instant::now() > deadline {
                return Err(make_unavailable_error(format!(
                    "topic {} was created, but has not appeared",
                    spec.name
                )));
            }
            sleep(CREATION_POLL_INTERVAL).await;
            layout = fetch_layout().await.unwrap_or(layout);
        }
    }
    let result = admin.check_topic(&layout, &rejected_settings).await;
    // Dropping the client joins its polling thread.
    let TopicAdmin { client, .. } = admin;
    run_blocking(move || {
        drop(client);
        result.map(|()| true)
    })
    .await
}

impl TopicAdmin<'_> {
    /// Returns the settings that the broker's policy rejected. rdkafka drops the broker's message,
    /// so they are found by validating one at a time.
    async fn create_topic(&self, replica_count: usize) -> Result<Vec<Setting>, LogError> {
        let name = self.spec.name;
        let candidates = self
            .spec
            .settings
            .map(|settings| settings.list_candidates(replica_count))
            .unwrap_or_default();
        let preferred: Vec<Setting> = candidates.iter().map(|values| values[0]).collect();
        if self.request_creation(replica_count, &preferred, false).await? {
            return Ok(Vec::new());
        }
        // A policy may require some settings and forbid others, so each is validated with the rest.
        let mut allowed = self.find_allowed_base(replica_count, &preferred).await?;
        let mut rejected = Vec::new();
        for values in candidates {
            for setting in values {
                let candidate_set = [&allowed[..], &[setting]].concat();
                if allowed.contains(&setting) {
                    break;
                } else if self.request_creation(replica_count, &candidate_set, true).await? {
                    allowed = candidate_set;
                    break;
                }
                tracing::warn!(
                    topic = name,
                    "the broker's policy refuses {}",
                    format_settings(&[setting])
                );
                rejected.push(setting);
            }
        }
        match self.request_creation(replica_count, &allowed, false).await? {
            true => Ok(rejected),
            false => Err(make_unavailable_error(format!(
                "the broker's policy for topic {name} has changed"
            ))),
        }
    }

    /// Returns the first set that the policy allows: no settings, or `preferred` without one.
    async fn find_allowed_base(
        &self,
        replica_count: usize,
        preferred: &[Setting],
    ) -> Result<Vec<Setting>, LogError> {
        let omit_one =
            |omitted| preferred.iter().copied().filter(|setting| setting != omitted).collect();
        for base in std::iter::once(Vec::new()).chain(preferred.iter().map(omit_one)) {
            if self.request_creation(replica_count, &base, true).await? {
                return Ok(base);
            }
        }
        let partitions =
            self.spec.partition_count.map_or("default".into(), |count| count.to_string());
        Err(LogError::Fatal(format!(
            "the broker's policy refuses to create topic {} (partitions: {partitions}, replicas: \
             {replica_count}, settings: {}); create it yourself, as close to that as the policy allows",
            self.spec.name,
            format_settings(preferred),
        )))
    }

    /// `Ok(false)` if the broker's policy rejects the request.
    async fn request_creation(
        &self,
        replica_count: usize,
        settings: &[Setting],
        validate_only: bool,
    ) -> Result<bool, LogError> {
        use RDKafkaErrorCode::{InvalidConfig, PolicyViolation, TopicAlreadyExists};
        let TopicSpec { name, partition_count, .. } = *self.spec;
        let replication = TopicReplication::Fixed(replica_count as i32);
        let topic = NewTopic::new(name, partition_count.map_or(-1, i32::from), replication);
        let topic = NewTopic { config: settings.to_vec(), ..topic };
        let options = make_admin_options().validate_only(validate_only);
        match self
            .client
            .create_topics([&topic], &options)
            .await
            .map_err(make_unavailable_error)?
            .remove(0)
        {
            Ok(_) if !validate_only => tracing::info!(topic = name, "created a topic"),
            Ok(_) | Err((_, TopicAlreadyExists)) => {}
            Err((_, PolicyViolation | InvalidConfig)) => return Ok(false),
            Err((_, error)) => {
                return Err(make_unavailable_error(format!("creating topic {name}: {error}")));
            }
        }
        Ok(true)
    }

    async fn check_topic(
        &self,
        layout: &TopicLayout,
        rejected_settings: &[Setting],
    ) -> Result<(), LogError> {
        let TopicSpec { name, partition_count, settings: Some(settings) } = *self.spec else {
            return Ok(());
        };
        let actual_count = layout.replica_counts.len();
        // The outbox uses only partition 0, so extra partitions are harmless.
        if let Some(expected) =
            partition_count.filter(|&count| count > 1 && usize::from(count) != actual_count)
        {
            return Err(LogError::Fatal(format!(
                "topic {name} has {actual_count} partitions, and must have exactly {expected}; give --topic a new name"
            )));
        }
        let response = self
            .client
            .describe_configs(&[ResourceSpecifier::Topic(name)], &make_admin_options())
            .await;
        let configs =
            response.map_err(make_unavailable_error)?.remove(0).map_err(make_unavailable_error)?;
        // This is how librdkafka responds for a forbidden topic.
        if configs.entries.is_empty() {
            return Err(make_unavailable_error(format!(
                "the settings of topic {name} cannot be read; allow DescribeConfigs on it"
            )));
        }
        let get_value = |setting: &str| configs.get(setting)?.value.as_deref();
        let replica_count = layout.replica_counts.iter().copied().min().unwrap_or(0);
        let result = settings.check_values(replica_count, get_value);
        if !result.unreported_names.is_empty() {
            let settings = result.unreported_names.join(", ");
            tracing::warn!(
                topic = name,
                settings,
                "the broker does not report these settings, so they are not checked"
            );
        }
        if result.unsafe_settings.is_empty() {
            return Ok(());
        }
        let describe_actual =
            |(setting, _): &Setting| format!("{setting}={}", get_value(setting).unwrap_or("unset"));
        let actual =
            Vec::from_iter(result.unsafe_settings.iter().map(describe_actual)).join(" and ");
        let expected = format_settings(&result.unsafe_settings);
        let remedy = match result
            .unsafe_settings
            .iter()
            .any(|setting| rejected_settings.contains(setting))
        {
            true => {
                format!("The broker's policy refuses {expected}, so this service cannot hold it")
            }
            false => format!(
                "Fix it with: kafka-configs.sh --bootstrap-server {} --alter --entity-type topics \
                 --entity-name {name} --add-config {expected}",
                self.brokers
            ),
        };
        Err(LogError::Fatal(format!("topic {name} could lose records with {actual}. {remedy}")))
    }
}

fn format_settings(settings: &[Setting]) -> String {
    Vec::from_iter(settings.iter().map(|(name, value)| format!("{name}={value}"))).join(",")
}

fn make_admin_options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(ADMIN_TIMEOUT)).operation_timeout(Some(ADMIN_TIMEOUT))
}
