//! The HTTP client for URLs that the operator has configured.

use std::time::Duration;

use anyhow::Context;
use reqwest::{Client, Url, redirect::Policy};

/// The client uses no proxy and follows no redirect.
pub fn build_client(timeout: Duration) -> reqwest::Result<Client> {
    let user_agent = concat!("seckill/", env!("CARGO_PKG_VERSION"));
    Client::builder()
        .no_proxy()
        .redirect(Policy::none())
        .user_agent(user_agent)
        .timeout(timeout)
        .build()
}

pub fn parse_http_url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.context("must be an http:// or https:// URL")
}
