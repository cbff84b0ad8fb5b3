//! Links between nodes: an HTTP upgrade on the API's port, then TLS 1.3 with a pre-shared key.
//! The handshake proves to each end that the other has the admin key, which itself is never sent.

use std::{pin::Pin, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use bytes::Bytes;
use http_body_util::Empty;
use hyper::{
    HeaderMap, Request, StatusCode,
    client::conn::http1,
    header::{CONNECTION, HOST, HeaderValue, UPGRADE},
    upgrade::{OnUpgrade, Upgraded},
};
use hyper_util::rt::TokioIo;
use openssl::{
    hash::MessageDigest,
    pkcs5::pbkdf2_hmac,
    ssl::{Ssl, SslContext, SslMethod, SslOptions, SslVerifyMode, SslVersion},
};
use secrecy::{ExposeSecret, SecretString};
use tokio::{
    net::TcpStream,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tokio_openssl::SslStream;

use super::{
    message::PROTOCOLS,
    network::{Channel, Network},
};

pub const LINK_PATH: &str = "/v1/cluster/link";
const KEY_HEADER: &str = "seckill-link-key";
const HANDSHAKES_MAX: usize = 64;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);
/// PBKDF2 iterations, which slow down a brute-force search for a weak admin key from
/// `PreSharedKey::name`.
const DERIVATION_ROUNDS: usize = 10_000;

pub struct TlsTransport {
    /// Outbound links use the first key. Inbound links may use any.
    keys: Vec<PreSharedKey>,
    handshake_permits: Arc<Semaphore>,
}

struct PreSharedKey {
    /// Identifies the key without revealing it.
    name: String,
    context: SslContext,
}

/// An upgrade request that names one of this node's keys and a supported protocol.
pub struct UpgradeRequest {
    protocol: &'static str,
    context: SslContext,
    _permit: OwnedSemaphorePermit,
}

impl PreSharedKey {
    /// `topic` is part of the salt, so clusters that share `admin_key` derive different keys.
    fn derive_from(admin_key: &SecretString, topic: &str) -> Result<Self> {
        let secret = admin_key.expose_secret().as_bytes();
        let salt = format!("seckill link {topic}");
        let mut derived = [0; 48];
        pbkdf2_hmac(
            secret,
            salt.as_bytes(),
            DERIVATION_ROUNDS,
            MessageDigest::sha256(),
            &mut derived,
        )?;
        let copy_key = move |key_buffer: &mut [u8]| {
            key_buffer[..32].copy_from_slice(&derived[..32]);
            Ok(32)
        };

        let mut context = SslContext::builder(SslMethod::tls())?;
        context.set_min_proto_version(Some(SslVersion::TLS1_3))?;
        context.set_ciphersuites("TLS_AES_128_GCM_SHA256")?;
        context.set_num_tickets(0)?;
        // Messages are length-delimited, so truncation is detected without TLS `close_notify`.
        context.set_options(SslOptions::IGNORE_UNEXPECTED_EOF);
        // No certificate is trusted, so a server that presents one in place of the key is rejected.
        context.set_verify(SslVerifyMode::PEER);
        context.set_psk_server_callback(move |_, _, key_buffer| copy_key(key_buffer));
        context.set_psk_client_callback(move |_, _, identity, key_buffer| {
            identity[..8].copy_from_slice(b"seckill\0");
            copy_key(key_buffer)
        });
        Ok(Self { name: URL_SAFE_NO_PAD.encode(&derived[32..]), context: context.build() })
    }
}

impl TlsTransport {
    /// If `admin_keys` is empty, every link is rejected.
    pub fn new(admin_keys: &[SecretString], topic: &str) -> Result<Self> {
        let keys = admin_keys
            .iter()
            .map(|key| PreSharedKey::derive_from(key, topic))
            .collect::<Result<_>>()?;
        Ok(Self { keys, handshake_permits: Arc::new(Semaphore::new(HANDSHAKES_MAX)) })
    }

    /// The error is the HTTP status of the response.
    pub fn check_upgrade_request(&self, headers: &HeaderMap) -> Result<UpgradeRequest, StatusCode> {
        let name = headers.get(KEY_HEADER).ok_or(StatusCode::UNAUTHORIZED)?;
        let key = self.keys.iter().find(|key| key.name == *name).ok_or(StatusCode::UNAUTHORIZED)?;
        let protocol = choose_protocol(headers, PROTOCOLS).ok_or(StatusCode::FORBIDDEN)?;
        let permit = Arc::clone(&self.handshake_permits).try_acquire_owned();
        let permit = permit.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
        Ok(UpgradeRequest { protocol, context: key.context.clone(), _permit: permit })
    }
}

impl UpgradeRequest {
    pub fn make_response_headers(&self) -> HeaderMap {
        let headers = [(CONNECTION, "upgrade"), (UPGRADE, self.protocol)];
        headers.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))).collect()
    }

    pub async fn accept_link(self, upgrade: OnUpgrade) -> Result<Box<dyn Channel>> {
        let handshake = async {
            let mut stream = wrap_in_tls(&self.context, upgrade.await?)?;
            Pin::new(&mut stream).accept().await?;
            Ok(Box::new(stream) as _)
        };
        timeout(HANDSHAKE_TIMEOUT, handshake).await?
    }
}

#[async_trait]
impl Network for TlsTransport {
    async fn open_channel(&self, address: &str) -> Result<Box<dyn Channel>> {
        let key = self.keys.first().context("there is no admin key")?;
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
        let offered = PROTOCOLS.join(", ");
        let request = Request::get(LINK_PATH)
            .header(HOST, address)
            .header(KEY_HEADER, &key.name)
            .header(CONNECTION, "upgrade")
            .header(UPGRADE, &offered);

        let upgrade = async {
            let response = sender.send_request(request.body(Empty::<Bytes>::new())?).await?;
            match response.status() {
                StatusCode::SWITCHING_PROTOCOLS => Ok(hyper::upgrade::on(response).await?),
                StatusCode::UNAUTHORIZED => bail!("it has another admin key or topic"),
                StatusCode::FORBIDDEN => bail!("its version of seckill supports none of {offered}"),
                status => bail!("it responded with status {status}"),
            }
        };
        let (upgraded, ()) =
            tokio::try_join!(upgrade, async { Ok(connection.with_upgrades().await?) })?;
        let mut stream = wrap_in_tls(&key.context, upgraded)?;
        Pin::new(&mut stream)
            .connect()
            .await
            .context("the TLS handshake with the pre-shared key failed")?;
        Ok(Box::new(stream))
    }
}

fn wrap_in_tls(context: &SslContext, upgraded: Upgraded) -> Result<SslStream<TokioIo<Upgraded>>> {
    Ok(SslStream::new(Ssl::new(context)?, TokioIo::new(upgraded))?)
}

/// The first of `supported` that the `Upgrade` header offers.
fn choose_protocol(headers: &HeaderMap, supported: &[&'static str]) -> Option<&'static str> {
    let offered = headers.get(UPGRADE)?.to_str().ok()?;
    supported
        .iter()
        .copied()
        .find(|protocol| offered.split(',').any(|offer| offer.trim() == *protocol))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn newest_common_protocol_is_chosen() {
        let choose_from_offer = |offered| {
            let headers = HeaderMap::from_iter([(UPGRADE, HeaderValue::from_static(offered))]);
            choose_protocol(&headers, &["link/3", "link/2"])
        };
        let offers = ["link/4, link/3, link/2", "link/2", "link/1"];
        assert_eq!(offers.map(choose_from_offer), [Some("link/3"), Some("link/2"), None]);
    }
}
