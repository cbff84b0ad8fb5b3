//! A value that tasks can wait on. tokio's `watch` wakes its waiters in random order, so a
//! simulation that used it would not be reproducible from its seed.

use parking_lot::RwLock;
use tokio::sync::Notify;

#[derive(Default)]
pub struct Observable<T> {
    value: RwLock<T>,
    changed: Notify,
}

impl<T> Observable<T> {
    pub fn new(value: T) -> Self {
        Self { value: RwLock::new(value), changed: Notify::new() }
    }

    pub fn read_value<R>(&self, inspect: impl FnOnce(&T) -> R) -> R {
        inspect(&self.value.read())
    }

    pub fn update_value(&self, mutate: impl FnOnce(&mut T)) {
        mutate(&mut self.value.write());
        self.changed.notify_waiters();
    }

    /// Calls `inspect` now and after each update, until it returns `Some`.
    pub async fn wait_for_value<R>(&self, mut inspect: impl FnMut(&T) -> Option<R>) -> R {
        loop {
            // Created before the read, so an update between the read and the await is not missed.
            let changed = self.changed.notified();
            match self.read_value(&mut inspect) {
                Some(result) => return result,
                None => changed.await,
            }
        }
    }

    pub async fn wait_until(&self, mut predicate: impl FnMut(&T) -> bool) {
        self.wait_for_value(|value| predicate(value).then_some(())).await;
    }
}

impl<T: Clone + PartialEq> Observable<T> {
    pub fn get_value(&self) -> T {
        self.read_value(T::clone)
    }

    pub async fn wait_for_change(&self, previous: &T) -> T {
        self.wait_for_value(|value| (value != previous).then(|| value.clone())).await
    }
}
