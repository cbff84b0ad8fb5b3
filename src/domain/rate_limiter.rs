//! The per-buyer rate limiter: a generic cell rate algorithm (GCRA) that evicts idle buyers.

use std::{hash::BuildHasher, mem, time::Duration};

use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

use super::{BuyerId, Rejection, ValidationError, validation::COUNT_MAX};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RateLimit {
    pub requests: u32,
    pub per_seconds: u32,
}

impl RateLimit {
    pub(super) const DEFAULT: Self = Self { requests: 5, per_seconds: 5 };

    pub(super) fn validate_ranges(self) -> Result<(), ValidationError> {
        ValidationError::check_range("rate_limit.requests", self.requests, 1..=COUNT_MAX)?;
        ValidationError::check_range("rate_limit.per_seconds", self.per_seconds, 1..=24 * 60 * 60)
            .map(drop)
    }
}

/// Times come from any monotonic clock. The state is not logged, so a restart resets every buyer.
#[derive(Debug, Default)]
pub struct RateLimiter {
    limit: Option<RateLimit>,
    hasher: std::hash::RandomState,
    current: Generation,
    /// Dropped as a whole once all its entries have expired, which needs no scan.
    previous: Generation,
}

#[derive(Debug, Default)]
struct Generation {
    /// A keyed hash of each buyer's id, and when their allowance is full again, in nanoseconds.
    full_at: HashTable<(u64, u64)>,
    all_full_at: u64,
}

fn to_nanos(time: Duration) -> u64 {
    u64::try_from(time.as_nanos()).unwrap_or(u64::MAX)
}

impl RateLimiter {
    pub(super) fn record_request(
        &mut self,
        limit: Option<RateLimit>,
        buyer: &BuyerId,
        now: Duration,
    ) -> Result<(), Rejection> {
        if self.limit != limit {
            *self = Self { limit, ..Self::default() };
        }
        let Some(limit) = limit else { return Ok(()) };
        self.evict_expired(now);

        let now = to_nanos(now);
        let requests = u64::from(limit.requests);
        let interval_nanos = to_nanos(Duration::from_secs(limit.per_seconds.into())) / requests;
        let buyer_hash = self.hasher.hash_one(buyer);
        let matches_buyer = |entry: &(u64, u64)| entry.0 == buyer_hash;
        let get_previous_entry = || {
            self.previous
                .full_at
                .find(buyer_hash, matches_buyer)
                .copied()
                .unwrap_or((buyer_hash, 0))
        };
        let entry = self.current.full_at.entry(buyer_hash, matches_buyer, |entry| entry.0);
        let (_, full_at) = entry.or_insert_with(get_previous_entry).into_mut();

        let delay_nanos = full_at.saturating_sub(now + interval_nanos * (requests - 1));
        if delay_nanos == 0 {
            *full_at = now.max(*full_at) + interval_nanos;
        }
        self.current.all_full_at = self.current.all_full_at.max(*full_at);
        match delay_nanos {
            0 => Ok(()),
            _ => Err(Rejection::RateLimited { retry_after: Duration::from_nanos(delay_nanos) }),
        }
    }

    /// Drops each generation whose entries have all expired at `now`.
    pub fn evict_expired(&mut self, now: Duration) {
        while self.get_next_eviction_time().is_some_and(|eviction_time| eviction_time <= now) {
            self.previous = mem::take(&mut self.current);
        }
    }

    /// `None` if no buyer is tracked.
    pub fn get_next_eviction_time(&self) -> Option<Duration> {
        let is_empty = self.current.full_at.is_empty() && self.previous.full_at.is_empty();
        (!is_empty).then(|| Duration::from_nanos(self.previous.all_full_at))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const THREE_PER_SIX_SECONDS: Option<RateLimit> =
        Some(RateLimit { requests: 3, per_seconds: 6 });

    fn record_request_at(
        limiter: &mut RateLimiter,
        buyer: &str,
        second: u64,
    ) -> Result<(), Rejection> {
        limiter.record_request(
            THREE_PER_SIX_SECONDS,
            &buyer.parse().unwrap(),
            Duration::from_secs(second),
        )
    }

    fn make_rate_limited(seconds: u64) -> Result<(), Rejection> {
        Err(Rejection::RateLimited { retry_after: Duration::from_secs(seconds) })
    }

    #[test]
    fn allows_burst_then_one_request_per_interval() {
        let mut limiter = RateLimiter::default();
        let results =
            [0, 0, 0, 0, 1, 2, 2].map(|second| record_request_at(&mut limiter, "ana", second));
        assert_eq!(
            results,
            [
                Ok(()),
                Ok(()),
                Ok(()),
                make_rate_limited(2),
                make_rate_limited(1),
                Ok(()),
                make_rate_limited(2)
            ]
        );
        assert_eq!(record_request_at(&mut limiter, "bo", 2), Ok(()));
    }

    #[test]
    fn changing_limit_resets_all_buyers() {
        let mut limiter = RateLimiter::default();
        let daily_limit = Some(RateLimit { requests: 1, per_seconds: 86_400 });
        assert_eq!(
            limiter.record_request(daily_limit, &"ana".parse().unwrap(), Duration::ZERO),
            Ok(())
        );
        assert_eq!(record_request_at(&mut limiter, "ana", 0), Ok(()));
    }

    #[test]
    fn idle_buyers_are_evicted() {
        let mut limiter = RateLimiter::default();
        for buyer in 0..10_000 {
            record_request_at(&mut limiter, &buyer.to_string(), buyer / 100).unwrap();
            assert!(limiter.current.full_at.len() + limiter.previous.full_at.len() <= 500);
        }
        limiter.evict_expired(Duration::from_secs(102));
        assert_eq!(limiter.get_next_eviction_time(), None);
        assert_eq!(limiter.current.full_at.capacity() + limiter.previous.full_at.capacity(), 0);
    }
}
