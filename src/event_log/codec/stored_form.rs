//! Declares stored types together with their conversions to and from the domain's types.

use std::sync::Arc;

use bincode::config::Config;
use smallvec::SmallVec;

/// bincode counts each integer at its full width, so this is well above any record or link message.
const DECODED_BYTES_MAX: usize = 16 << 20;

pub(super) fn get_bincode_config() -> impl Config {
    bincode::config::standard().with_limit::<DECODED_BYTES_MAX>()
}

/// `Self` is how a `Domain` is stored. It borrows its text from the domain value or the record.
pub(super) trait StoredForm<'a, Domain> {
    fn from_domain(value: &'a Domain) -> Self;
    fn into_domain(self) -> Domain;
}

/// The stored order is the one declared here, whatever the order of the domain's fields. With a
/// trailing `..defaults`, a domain field that is not declared here decodes to its value in `defaults`.
macro_rules! stored_struct {
    (
        $name:ident $(<$lifetime:tt>)? for $domain:ident { $($field:ident: $type:ty),* $(,)? }
        $(..$defaults:expr)?
    ) => {
        #[derive(bincode::Encode, bincode::BorrowDecode)]
        pub(super) struct $name $(<$lifetime>)? { $($field: $type),* }

        impl<'a> StoredForm<'a, domain::$domain> for $name $(<$lifetime>)? {
            #[inline]
            fn from_domain(value: &'a domain::$domain) -> Self {
                Self { $($field: StoredForm::from_domain(&value.$field)),* }
            }

            #[inline]
            #[allow(clippy::needless_update, reason = "`defaults` is for fields added later")]
            fn into_domain(self) -> domain::$domain {
                domain::$domain {
                    $($field: self.$field.into_domain(),)*
                    $(..$defaults)?
                }
            }
        }
    };
}

/// A variant is stored as its index in this declaration. A tuple field is written `{ 0 as name: Type }`.
macro_rules! stored_enum {
    (
        $name:ident $(<$lifetime:tt>)? for $domain:ident {
            $($variant:ident $({ $($member:tt as $field:ident: $type:ty),* })?),* $(,)?
        }
    ) => {
        #[derive(bincode::Encode, bincode::BorrowDecode)]
        pub(super) enum $name $(<$lifetime>)? { $($variant $(($($type),*))?),* }

        impl<'a> StoredForm<'a, domain::$domain> for $name $(<$lifetime>)? {
            #[inline]
            fn from_domain(value: &'a domain::$domain) -> Self {
                match value {$(
                    domain::$domain::$variant { $($($member: $field),*)? } => {
                        Self::$variant $(($(StoredForm::from_domain($field)),*))?
                    }
                )*}
            }

            #[inline]
            fn into_domain(self) -> domain::$domain {
                match self {$(
                    Self::$variant $(($($field),*))? => {
                        domain::$domain::$variant { $($($member: $field.into_domain()),*)? }
                    }
                )*}
            }
        }
    };
}

/// For a domain type that is stored as a primitive. Stored values are not validated again.
macro_rules! stored_as {
    ($($domain:ty => $stored:ty: $from_domain:expr, $into_domain:expr;)*) => {$(
        impl<'a> StoredForm<'a, $domain> for $stored {
            #[inline]
            fn from_domain(value: &'a $domain) -> Self {
                let convert: fn(&'a $domain) -> Self = $from_domain;
                convert(value)
            }

            #[inline]
            fn into_domain(self) -> $domain {
                let convert: fn(Self) -> $domain = $into_domain;
                convert(self)
            }
        }
    )*};
}

pub(super) use {stored_as, stored_enum, stored_struct};

stored_as! {
    bool => bool: |value| *value, |value| value;
    u16 => u16: |value| *value, |value| value;
    u32 => u32: |value| *value, |value| value;
    u64 => u64: |value| *value, |value| value;
    i64 => i64: |value| *value, |value| value;
    String => &'a str: String::as_str, String::from;
}

impl<'a, Domain, Stored: StoredForm<'a, Domain>> StoredForm<'a, Option<Domain>> for Option<Stored> {
    #[inline]
    fn from_domain(value: &'a Option<Domain>) -> Self {
        value.as_ref().map(Stored::from_domain)
    }

    #[inline]
    fn into_domain(self) -> Option<Domain> {
        self.map(Stored::into_domain)
    }
}

impl<'a, Domain, Stored: StoredForm<'a, Domain>> StoredForm<'a, Vec<Domain>> for Vec<Stored> {
    fn from_domain(values: &'a Vec<Domain>) -> Self {
        values.iter().map(Stored::from_domain).collect()
    }

    fn into_domain(self) -> Vec<Domain> {
        self.into_iter().map(Stored::into_domain).collect()
    }
}

/// A `Box` adds no bytes. It keeps rare, large payloads from widening the common ones.
impl<'a, Domain, Stored: StoredForm<'a, Domain>> StoredForm<'a, Box<Domain>> for Box<Stored> {
    fn from_domain(value: &'a Box<Domain>) -> Self {
        Self::new(Stored::from_domain(value))
    }

    fn into_domain(self) -> Box<Domain> {
        Box::new((*self).into_domain())
    }
}

impl<'a, Domain, Stored: StoredForm<'a, Domain>> StoredForm<'a, Arc<Domain>> for Box<Stored> {
    fn from_domain(value: &'a Arc<Domain>) -> Self {
        Self::new(Stored::from_domain(value))
    }

    fn into_domain(self) -> Arc<Domain> {
        Arc::new((*self).into_domain())
    }
}

impl<'a, Domain, Stored: StoredForm<'a, Domain>> StoredForm<'a, (u16, Domain)> for (u16, Stored) {
    #[inline]
    fn from_domain((index, value): &'a (u16, Domain)) -> Self {
        (*index, Stored::from_domain(value))
    }

    #[inline]
    fn into_domain(self) -> (u16, Domain) {
        (self.0, self.1.into_domain())
    }
}

/// The usual list of one needs no allocation, and no record can decode to an empty one.
#[derive(bincode::Encode, bincode::BorrowDecode)]
pub(super) struct NonEmptyList<T> {
    first: T,
    rest: Vec<T>,
}

impl<'a, Domain, Stored> StoredForm<'a, SmallVec<Domain, 1>> for NonEmptyList<Stored>
where
    Stored: StoredForm<'a, Domain>,
{
    #[inline]
    fn from_domain(values: &'a SmallVec<Domain, 1>) -> Self {
        let rest = values[1..].iter().map(Stored::from_domain).collect();
        Self { first: Stored::from_domain(&values[0]), rest }
    }

    #[inline]
    fn into_domain(self) -> SmallVec<Domain, 1> {
        let mut values = SmallVec::from([self.first.into_domain()]);
        if !self.rest.is_empty() {
            values.extend(self.rest.into_iter().map(Stored::into_domain));
        }
        values
    }
}
