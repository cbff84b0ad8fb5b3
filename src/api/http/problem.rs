//! The only mapping from errors to problem responses (RFC 9457).

use std::{borrow::Cow, time::Duration};

use hyper::{
    StatusCode,
    header::{ALLOW, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE},
};
use serde::Serialize;

use super::response::{self, Response};
use crate::{
    cluster::CallError,
    domain::{ItemId, Rejection, ValidationError},
    event_log::LogError,
    projection::DatabaseError,
    wire::body::BodyError,
};

/// A detail may quote the request, which may be large.
const DETAIL_BYTES_MAX: usize = 500;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumCount, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum ErrorCode {
    Malformed,
    Unauthenticated,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    TooLarge,
    HeadersTooLarge,
    Invalid,
    IdempotencyMismatch,
    RateLimited,
    AlreadyExists,
    UnpaidOrderExists,
    NotStarted,
    Ended,
    Paused,
    PriceChanged,
    LimitReached,
    TooManyAbandoned,
    SoldOut,
    InsufficientStock,
    OrderPaid,
    OrderNotReserved,
    OrderNotPaid,
    NoRefundDue,
    RafflePending,
    NoWaitlist,
    EntryExists,
    UnknownCode,
    CodeUsed,
    AlreadyDispensed,
    PaymentIdUsed,
    RefundExceedsOrder,
    SaleInUse,
    RejectedAgain,
    Overloaded,
    Unavailable,
    OutcomeUnknown,
}

impl ErrorCode {
    pub fn get_status(self) -> StatusCode {
        match self {
            Self::Malformed => StatusCode::BAD_REQUEST,
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound | Self::UnknownCode => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::RequestTimeout => StatusCode::REQUEST_TIMEOUT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::HeadersTooLarge => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            Self::Invalid | Self::IdempotencyMismatch => StatusCode::UNPROCESSABLE_ENTITY,
            Self::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Self::Overloaded | Self::Unavailable | Self::OutcomeUnknown => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Self::AlreadyExists
            | Self::UnpaidOrderExists
            | Self::NotStarted
            | Self::Ended
            | Self::Paused
            | Self::PriceChanged
            | Self::LimitReached
            | Self::TooManyAbandoned
            | Self::SoldOut
            | Self::InsufficientStock
            | Self::OrderPaid
            | Self::OrderNotReserved
            | Self::OrderNotPaid
            | Self::NoRefundDue
            | Self::RafflePending
            | Self::NoWaitlist
            | Self::EntryExists
            | Self::CodeUsed
            | Self::AlreadyDispensed
            | Self::PaymentIdUsed
            | Self::RefundExceedsOrder
            | Self::SaleInUse
            | Self::RejectedAgain => StatusCode::CONFLICT,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub code: ErrorCode,
    detail: Cow<'static, str>,
    extension: Option<Extension>,
    /// The variant at fault.
    variant: Option<ItemId>,
}

/// `RetryAfter` and `Allow` become headers; the other variants become a member of the body.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
enum Extension {
    MayReturn(bool),
    Available(u64),
    Price(String),
    OrderNo(String),
    #[serde(skip)]
    RetryAfter(Duration),
    #[serde(skip)]
    Allow(String),
}

#[derive(Serialize)]
struct ProblemBody<'a> {
    status: u16,
    title: &'static str,
    code: &'static str,
    detail: &'a str,
    #[serde(flatten)]
    member: Option<&'a Extension>,
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<&'a ItemId>,
}

impl Problem {
    pub fn new(code: ErrorCode, detail: impl Into<Cow<'static, str>>) -> Self {
        let is_temporary = code.get_status() == StatusCode::SERVICE_UNAVAILABLE;
        Self {
            code,
            detail: detail.into(),
            extension: is_temporary.then_some(Extension::RetryAfter(Duration::ZERO)),
            variant: None,
        }
    }

    pub fn new_unauthenticated(detail: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorCode::Unauthenticated, detail)
    }

    pub fn new_method_not_allowed<'a>(allowed: impl Iterator<Item = &'a str>) -> Self {
        let allowed = allowed.collect::<Vec<_>>().join(", ");
        let problem = Self::new(ErrorCode::MethodNotAllowed, format!("this path allows {allowed}"));
        Self { extension: Some(Extension::Allow(allowed)), ..problem }
    }

    /// Rounded up, so that a client does not retry too early.
    pub fn get_retry_after_seconds(&self) -> Option<u64> {
        let Some(Extension::RetryAfter(delay)) = self.extension else { return None };
        Some((delay.as_secs() + u64::from(delay.subsec_nanos() > 0)).max(1))
    }

    pub fn to_body(&self) -> impl Serialize {
        let status = self.code.get_status();
        let is_header = |extension: &&Extension| {
            matches!(extension, Extension::RetryAfter(_) | Extension::Allow(_))
        };
        ProblemBody {
            status: status.as_u16(),
            title: status.canonical_reason().unwrap_or_default(),
            code: self.code.into(),
            detail: &self.detail[..self.detail.floor_char_boundary(DETAIL_BYTES_MAX)],
            member: self.extension.as_ref().filter(|extension| !is_header(extension)),
            variant: self.variant.as_ref(),
        }
    }

    pub fn into_response(self) -> Response {
        let header = if let Some(seconds) = self.get_retry_after_seconds() {
            Some((RETRY_AFTER, seconds.into()))
        } else if let Some(Extension::Allow(methods)) = &self.extension {
            HeaderValue::from_str(methods).ok().map(|value| (ALLOW, value))
        } else {
            (self.code == ErrorCode::Unauthenticated)
                .then(|| (WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")))
        };
        let content_type = const { HeaderValue::from_static("application/problem+json") };
        let body = response::encode_json(&self.to_body());
        let mut response = response::build_response(self.code.get_status(), content_type, body);
        response.headers_mut().extend(header);
        response
    }
}

impl From<Rejection> for Problem {
    fn from(rejection: Rejection) -> Self {
        let detail = rejection.to_string().into();
        Self::from_rejection(rejection, detail)
    }
}

impl Problem {
    fn from_rejection(rejection: Rejection, detail: Cow<'static, str>) -> Self {
        let (code, extension) = match rejection {
            Rejection::Invalid(_) => (ErrorCode::Invalid, None),
            Rejection::NotFound(_) => (ErrorCode::NotFound, None),
            Rejection::AlreadyExists => (ErrorCode::AlreadyExists, None),
            Rejection::IdempotencyMismatch | Rejection::RefundMismatch => {
                (ErrorCode::IdempotencyMismatch, None)
            }
            Rejection::UnpaidOrderExists { order_no } => {
                (ErrorCode::UnpaidOrderExists, Some(Extension::OrderNo(order_no.to_string())))
            }
            Rejection::RateLimited { retry_after } => {
                (ErrorCode::RateLimited, Some(Extension::RetryAfter(retry_after)))
            }
            Rejection::NotStarted { retry_after } => {
                (ErrorCode::NotStarted, Some(Extension::RetryAfter(retry_after)))
            }
            Rejection::Ended => (ErrorCode::Ended, None),
            Rejection::Paused => (ErrorCode::Paused, None),
            Rejection::PriceChanged { price } => {
                (ErrorCode::PriceChanged, Some(Extension::Price(price.to_string())))
            }
            Rejection::LimitReached | Rejection::OrderTooLarge => (ErrorCode::LimitReached, None),
            Rejection::TooManyAbandoned => (ErrorCode::TooManyAbandoned, None),
            Rejection::SoldOut { may_return } => {
                (ErrorCode::SoldOut, Some(Extension::MayReturn(may_return)))
            }
            Rejection::InsufficientStock { available } => {
                (ErrorCode::InsufficientStock, Some(Extension::Available(available)))
            }
            Rejection::OrderPaid => (ErrorCode::OrderPaid, None),
            Rejection::OrderNotReserved => (ErrorCode::OrderNotReserved, None),
            Rejection::OrderNotPaid => (ErrorCode::OrderNotPaid, None),
            Rejection::NoRefundDue => (ErrorCode::NoRefundDue, None),
            Rejection::Gated => (ErrorCode::Forbidden, None),
            Rejection::RafflePending { retry_after } => {
                (ErrorCode::RafflePending, Some(Extension::RetryAfter(retry_after)))
            }
            Rejection::NoWaitlist => (ErrorCode::NoWaitlist, None),
            Rejection::EntryExists => (ErrorCode::EntryExists, None),
            Rejection::UnknownCode => (ErrorCode::UnknownCode, None),
            Rejection::CodeUsed => (ErrorCode::CodeUsed, None),
            Rejection::AlreadyDispensed => (ErrorCode::AlreadyDispensed, None),
            Rejection::PaymentIdUsed { order_no } => {
                (ErrorCode::PaymentIdUsed, Some(Extension::OrderNo(order_no.to_string())))
            }
            Rejection::RefundExceedsOrder(_) => (ErrorCode::RefundExceedsOrder, None),
            Rejection::ItemInUse => (ErrorCode::SaleInUse, None),
            Rejection::ForVariant { variant, cause } => {
                return Self { variant: Some(variant), ..Self::from_rejection(*cause, detail) };
            }
        };
        Self { code, detail, extension, variant: None }
    }
}

impl From<ValidationError> for Problem {
    fn from(error: ValidationError) -> Self {
        Rejection::Invalid(error).into()
    }
}

impl From<BodyError> for Problem {
    fn from(error: BodyError) -> Self {
        match error {
            BodyError::Invalid(error) => error.into(),
            BodyError::Malformed(_) => Self::new(ErrorCode::Malformed, error.to_string()),
        }
    }
}

impl From<CallError> for Problem {
    fn from(error: CallError) -> Self {
        let code = match error {
            CallError::Rejected(rejection) => return rejection.into(),
            CallError::Overloaded => ErrorCode::Overloaded,
            CallError::Unavailable => ErrorCode::Unavailable,
            CallError::OutcomeUnknown => ErrorCode::OutcomeUnknown,
        };
        Self::new(code, error.to_string())
    }
}

impl From<LogError> for Problem {
    fn from(error: LogError) -> Self {
        tracing::warn!(%error, "a request failed to access the outbox's metadata entries");
        CallError::Unavailable.into()
    }
}

impl From<DatabaseError> for Problem {
    fn from(error: DatabaseError) -> Self {
        // The cause names hosts and accounts, so it is logged and not returned.
        tracing::warn!(%error, "a request failed to access the SQL database");
        Self::new(
            ErrorCode::Unavailable,
            "the orders database is unavailable; sales continue without it",
        )
    }
}
