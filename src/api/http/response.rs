//! Response constructors.

use bytes::Bytes;
use hyper::{
    StatusCode,
    header::{CONTENT_TYPE, HeaderName, HeaderValue},
};
use serde::Serialize;

use super::response_body::ResponseBody;

pub type Response = hyper::Response<ResponseBody>;

pub fn build_json_response(status: StatusCode, body: &impl Serialize) -> Response {
    build_response(
        status,
        const { HeaderValue::from_static("application/json") },
        encode_json(body),
    )
}

pub fn encode_json(body: &impl Serialize) -> Vec<u8> {
    // The capacity fits an order, so the order path does not reallocate.
    let mut bytes = Vec::with_capacity(512);
    serde_json::to_writer(&mut bytes, body).expect("response types always serialize to JSON");
    bytes
}

pub fn build_response(
    status: StatusCode,
    content_type: HeaderValue,
    body: impl Into<Bytes>,
) -> Response {
    let mut response = Response::new(ResponseBody::from(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

pub fn add_headers<const N: usize>(
    mut response: Response,
    headers: [(HeaderName, &'static str); N],
) -> Response {
    let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}
