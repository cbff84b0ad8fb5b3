//! Matching the configured destinations to those of the previous configuration, so that a webhook
//! keeps its checkpoints and dead letters when its name or its URL changes.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::destination::{Destination, Receiver, RegisteredDestination};
use crate::{
    domain::TenantId,
    event_log::{LogError, LogServices},
};

const KEY_PREFIX: &str = "destinations/";

/// Stored as one list per tenant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Registration {
    id: u64,
    name: String,
    /// `None` for a topic.
    url_hash: Option<u64>,
    is_unnamed: bool,
    /// A removed registration is matched only by name.
    is_removed: bool,
}

pub(super) async fn register_destinations(
    log: &dyn LogServices,
    destinations: &[Destination],
) -> Result<Vec<RegisteredDestination>, LogError> {
    let stored = if destinations.is_empty() {
        // The Kafka account may then have no access to the store.
        log.list_entries(KEY_PREFIX).await.unwrap_or_default()
    } else {
        log.prepare_metadata_store().await?;
        log.list_entries(KEY_PREFIX).await?
    };
    let stored_tenants = stored.iter().flat_map(|(key, _)| key[KEY_PREFIX.len()..].parse().ok());
    let tenants: BTreeSet<TenantId> =
        destinations.iter().map(|config| config.tenant.clone()).chain(stored_tenants).collect();
    let mut registered = Vec::new();
    let mut changes = Vec::new();
    for tenant in tenants {
        let configs = destinations.iter().filter(|config| config.tenant == tenant);
        let key = format!("{KEY_PREFIX}{tenant}");
        let json = stored.iter().find(|entry| entry.0 == key).map_or("[]", |entry| &entry.1);
        let previous: Vec<Registration> = serde_json::from_str(json).map_err(|error| {
            LogError::Fatal(format!("the outbox entry {key} is corrupt: {error}"))
        })?;
        let current = assign_ids(
            &tenant,
            previous.clone(),
            configs.clone().map(Registration::new).collect(),
        )?;
        let register = |(config, registration): (&Destination, &Registration)| {
            RegisteredDestination { id: registration.id, config: config.clone() }
        };
        registered.extend(configs.zip(&current).map(register));
        if current != previous {
            changes.push((
                key,
                Some(serde_json::to_string(&current).expect("a registration is plain JSON")),
            ));
        }
    }
    if !changes.is_empty() {
        log.write_entries(changes).await?;
    }
    Ok(registered)
}

impl Registration {
    fn new(destination: &Destination) -> Self {
        let webhook = match &destination.receiver {
            Receiver::Webhook(webhook) => Some(webhook),
            Receiver::Topic(_) => None,
        };
        Self {
            // Destinations of format 1 have no registration, and this id.
            id: xxh3_64(format!("{}/{}", destination.tenant, destination.name).as_bytes()),
            name: destination.name.clone(),
            url_hash: webhook.map(|webhook| webhook.hash_url()),
            is_unnamed: webhook
                .is_some_and(|webhook| webhook.get_default_name() == destination.name),
            is_removed: false,
        }
    }
}

/// Returns `current` with their ids, followed by those of `previous` that match none.
fn assign_ids(
    tenant: &TenantId,
    mut previous: Vec<Registration>,
    mut current: Vec<Registration>,
) -> Result<Vec<Registration>, LogError> {
    let mut used_ids: Vec<u64> = previous.iter().map(|registration| registration.id).collect();
    let mut unmatched: Vec<&mut Registration> = current.iter_mut().collect();
    match_registrations(&mut previous, &mut unmatched, |old, new| old.name == new.name);
    match_registrations(&mut previous, &mut unmatched, |old, new| {
        !old.is_removed && old.url_hash.is_some() && old.url_hash == new.url_hash
    });

    let is_unnamed =
        |registration: &Registration| registration.is_unnamed && !registration.is_removed;
    let old_count = previous.iter().filter(|registration| is_unnamed(registration)).count();
    let new_count = unmatched.iter().filter(|registration| is_unnamed(registration)).count();
    if old_count * new_count > 1 {
        return Err(LogError::Fatal(format!(
            "tenant {tenant} has {old_count} unnamed webhooks that were removed and {new_count} that \
             were added, so their checkpoints cannot be matched. Start once with the old URLs and a `name` \
             for each, then change the URLs"
        )));
    }
    match_registrations(&mut previous, &mut unmatched, |old, new| {
        is_unnamed(old) && is_unnamed(new)
    });

    for new in unmatched {
        // A renamed webhook may hold the id of this name.
        while used_ids.contains(&new.id) {
            new.id = xxh3_64(&new.id.to_le_bytes());
        }
        used_ids.push(new.id);
    }
    current.extend(previous.into_iter().map(|old| Registration { is_removed: true, ..old }));
    Ok(current)
}

/// Removes each matching pair from both lists, and gives the new one the old one's id.
fn match_registrations(
    previous: &mut Vec<Registration>,
    unmatched: &mut Vec<&mut Registration>,
    is_match: impl Fn(&Registration, &Registration) -> bool,
) {
    unmatched.retain_mut(|new| {
        let index = previous.iter().position(|old| is_match(old, new));
        index.map(|index| new.id = previous.remove(index).id).is_none()
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each webhook is a name, or `None`, and a URL. Returns each configuration's ids.
    fn reconfigure(configurations: &[&[(Option<u64>, u64)]]) -> Result<Vec<Vec<u64>>, LogError> {
        let (mut stored, mut ids) = (Vec::new(), Vec::new());
        for webhooks in configurations {
            let register = |&(name, url): &(Option<u64>, u64)| Registration {
                id: name.unwrap_or(url),
                name: name.unwrap_or(url).to_string(),
                url_hash: Some(url),
                is_unnamed: name.is_none(),
                is_removed: false,
            };
            stored =
                assign_ids(&TenantId::default(), stored, webhooks.iter().map(register).collect())?;
            ids.push(stored[..webhooks.len()].iter().map(|registration| registration.id).collect());
        }
        Ok(ids)
    }

    #[test]
    fn id_survives_a_new_url_or_a_new_name() {
        let ids = reconfigure(&[
            &[(None, 10)],
            &[(None, 20)],
            &[(Some(1), 20)],
            &[(Some(2), 20)],
            &[(Some(2), 30)],
        ]);
        assert_eq!(ids.unwrap(), [[10]; 5]);
    }

    #[test]
    fn added_webhook_takes_no_id_of_a_renamed_or_long_removed_one() {
        let ids = reconfigure(&[
            &[(Some(1), 10), (None, 20)],
            &[(Some(2), 10)],
            &[(Some(2), 10), (Some(1), 40), (None, 30)],
        ]);
        let last = ids.unwrap().pop().unwrap();
        assert_eq!((last[0], last[2]), (1, 30));
        assert!(![1, 20, 30].contains(&last[1]));
    }

    #[test]
    fn changing_two_unnamed_urls_at_once_is_an_error() {
        let error =
            reconfigure(&[&[(None, 10), (None, 20)], &[(None, 30), (None, 40)]]).unwrap_err();
        assert!(error.to_string().contains("a `name` for each"));
    }
}
