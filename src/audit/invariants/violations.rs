//! Collects the invariant violations of one event.

/// One message for each invariant that an event violates.
#[derive(Default)]
pub(super) struct Violations(Vec<String>);

impl Violations {
    /// Whether `check_rules` finds no violation.
    pub fn is_satisfied(check_rules: impl FnOnce(&mut Self)) -> bool {
        let mut violations = Self::default();
        check_rules(&mut violations);
        violations.0.is_empty()
    }

    pub fn check_rule(&mut self, is_satisfied: bool, message: &str) {
        if !is_satisfied {
            self.add_message(message);
        }
    }

    pub fn add_message(&mut self, message: &str) {
        // Several lines of one order can violate the same invariant.
        if !self.0.iter().any(|existing| existing == message) {
            self.0.push(message.into());
        }
    }

    /// Returns `None` if there is no violation.
    pub fn join_messages(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| self.0.join("; "))
    }
}
