//! Size limit and parser for request headers.

use std::str::FromStr;

use hyper::{HeaderMap, header::HeaderName, http::request::Parts};

use super::problem::{ErrorCode, Problem};
use crate::domain::ValidationError;

/// Below hyper's buffer limit, at which it responds without a problem body.
const HEAD_BYTES_MAX: usize = 16 * 1024;

pub fn check_head_size(head: &Parts) -> Result<(), Problem> {
    let url_bytes = head.uri.path_and_query().map_or(0, |url| url.as_str().len());
    let header_bytes: usize =
        head.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    if url_bytes + header_bytes > HEAD_BYTES_MAX {
        return Err(Problem::new(
            ErrorCode::HeadersTooLarge,
            "the URL and headers are over 16 KiB",
        ));
    }
    Ok(())
}

pub fn parse_header<T: FromStr<Err = ValidationError>>(
    headers: &HeaderMap,
    name: HeaderName,
) -> Result<Option<T>, ValidationError> {
    let mut values = headers.get_all(name).into_iter();
    let Some(value) = values.next() else { return Ok(None) };
    // If a proxy appends its own header, the client's earlier value must not be trusted.
    if values.next().is_some() {
        return Err(ValidationError::new("must be sent only once"));
    }
    str::from_utf8(value.as_bytes())
        .map_err(|_| ValidationError::new("must be UTF-8"))?
        .parse()
        .map(Some)
}
