//! An authorized request, and parsers for its path, query, headers and body.

use std::{borrow::Cow, str::FromStr};

use hyper::{header::HeaderName, http::request::Parts};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::Instant;

use super::{
    credentials::Caller,
    http::{headers::parse_header, problem::Problem},
};
use crate::{
    domain::{BuyerId, IdempotencyKey, ItemId, ItemKey, Rejection, ResourceKind, ValidationError},
    wire::body::parse_body,
};

/// Path parameters in path order, still percent-encoded.
#[derive(Clone, Copy, Default)]
pub struct PathParams<'a>(pub [&'a str; 2]);

impl<'a> PathParams<'a> {
    /// Returns `None` if the decoded parameter is not UTF-8.
    pub fn decode_param(&self, index: usize) -> Option<Cow<'a, str>> {
        percent_decode_str(self.0[index]).decode_utf8().ok()
    }
}

pub struct RequestContext<'a> {
    pub caller: Caller,
    pub params: PathParams<'a>,
    pub head: &'a Parts,
    pub body: &'a [u8],
    pub deadline: Instant,
}

impl<'a> RequestContext<'a> {
    /// A path parameter that is not a valid id is rejected as `NotFound(kind)`.
    pub fn parse_param<T: FromStr>(
        &self,
        index: usize,
        kind: ResourceKind,
    ) -> Result<T, Rejection> {
        self.params
            .decode_param(index)
            .and_then(|text| text.parse().ok())
            .ok_or(Rejection::NotFound(kind))
    }

    pub fn parse_sale_key(&self) -> Result<ItemKey, Rejection> {
        Ok(ItemKey::for_sale(self.caller.tenant.clone(), self.parse_param(0, ResourceKind::Sale)?))
    }

    pub fn parse_draw_key(&self) -> Result<ItemKey, Rejection> {
        Ok(ItemKey::for_draw(self.caller.tenant.clone(), self.parse_param(0, ResourceKind::Draw)?))
    }

    /// Parses the id of an item to create. An invalid id is a validation error for the field `name`.
    pub fn parse_new_id(&self, name: &str) -> Result<ItemId, ValidationError> {
        self.params
            .decode_param(0)
            .unwrap_or_default()
            .parse()
            .map_err(|error: ValidationError| error.for_field(name))
    }

    pub fn require_buyer(&self) -> Result<BuyerId, ValidationError> {
        let make_missing_error = || {
            ValidationError::new("is required when a key or a machine acts for a buyer")
                .for_field("Seckill-User")
        };
        self.caller.buyer.clone().ok_or_else(make_missing_error)
    }

    pub fn parse_idempotency_key(&self) -> Result<Option<IdempotencyKey>, ValidationError> {
        let name = const { HeaderName::from_static("idempotency-key") };
        parse_header(&self.head.headers, name).map_err(|error| error.for_field("Idempotency-Key"))
    }

    pub fn require_idempotency_key(&self) -> Result<IdempotencyKey, ValidationError> {
        let make_missing_error = || {
            ValidationError::new("is required, so that a retry cannot count twice")
                .for_field("Idempotency-Key")
        };
        self.parse_idempotency_key()?.ok_or_else(make_missing_error)
    }

    pub fn parse_json<T: Deserialize<'a>>(&self) -> Result<T, Problem> {
        Ok(parse_body(self.body)?)
    }

    pub fn parse_query<T: DeserializeOwned>(&self) -> Result<T, ValidationError> {
        // An empty value means absent (`after=` is the first page), except for `user=`, which must
        // not list all buyers' orders to one buyer.
        let has_value = |pair: &&str| {
            *pair == "user=" || pair.split_once('=').is_none_or(|(_, value)| !value.is_empty())
        };
        let query = self
            .head
            .uri
            .query()
            .unwrap_or_default()
            .split('&')
            .filter(has_value)
            .collect::<Vec<_>>()
            .join("&");
        let pairs = form_urlencoded::parse(query.as_bytes());
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs))
            .map_err(|error| ValidationError::new(error.to_string()))
    }
}
