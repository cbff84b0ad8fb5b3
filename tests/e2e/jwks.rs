//! Tokens of identity providers, and the cause that each 401 names.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use openssl::{
    ec::{EcGroup, EcKey},
    nid::Nid,
    pkey::PKey,
};

use crate::support::*;

const ISSUER: &str = "https://id.example";

struct Provider {
    server: MockReceiver,
    algorithm: Algorithm,
    key: EncodingKey,
}

impl Provider {
    async fn start(algorithm: Algorithm) -> Self {
        let mut provider = Self {
            server: MockReceiver::new_started().await,
            algorithm,
            key: EncodingKey::from_ed_der(&[]),
        };
        provider.rotate_key();
        provider
    }

    fn rotate_key(&mut self) {
        let jwk = if self.algorithm == Algorithm::EdDSA {
            let key = PKey::generate_ed25519().unwrap();
            self.key = EncodingKey::from_ed_der(&key.private_key_to_pkcs8().unwrap());
            json!({"kty": "OKP", "crv": "Ed25519", "x": URL_SAFE_NO_PAD.encode(key.raw_public_key().unwrap())})
        } else {
            let key = EcKey::generate(&EcGroup::from_curve_name(Nid::SECP384R1).unwrap()).unwrap();
            self.key = EncodingKey::from_ec_der(
                &PKey::from_ec_key(key).unwrap().private_key_to_pkcs8().unwrap(),
            );
            json!(Jwk::from_encoding_key(&self.key, self.algorithm).unwrap())
        };
        self.server.set_body(&json!({"keys": [jwk]}));
    }

    fn format_tenant(&self, name: &str, audience: &str) -> String {
        format!(
            "[tenants.{name}]\nkeys = [{{ secret = '{name}-manage-key-0123456789', role = 'manage' }}]\n\
             jwks_url = '{}'\nissuer = '{ISSUER}'\naudience = '{audience}'\n",
            self.server.get_url()
        )
    }

    fn sign_token(&self, overrides: Value) -> String {
        let mut claims = json!({"sub": "ana", "exp": 4e9, "iss": ISSUER, "aud": "shop"});
        claims.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
        jsonwebtoken::encode(&Header::new(self.algorithm), &claims, &self.key).unwrap()
    }
}

/// Each tenant's sale is named after it. Returns that name, or the error's detail.
async fn get_sale_name(client: &TestClient, token: &str) -> String {
    let reply = client.with_credential(token).send_get("/v1/sales/mug").await;
    reply.json[if reply.status == 200 { "name" } else { "detail" }].as_str().unwrap().into()
}

async fn start_with_tenants(deployment: &mut Deployment, tables: &[(&str, String)]) -> TestClient {
    let client = deployment
        .write_config(&String::from_iter(tables.iter().map(|table| &*table.1)))
        .start_server()
        .await;
    for (name, _) in tables {
        client
            .with_credential(&format!("{name}-manage-key-0123456789"))
            .create_sale(1, json!({"name": name}))
            .await;
    }
    client
}

#[tokio::test]
async fn token_belongs_to_the_tenant_of_its_issuer_and_audience() {
    for algorithm in [Algorithm::ES384, Algorithm::EdDSA] {
        let mut deployment = Deployment::new_embedded();
        let provider = Provider::start(algorithm).await;
        let tenants = [("acme", "shop"), ("east", "shared"), ("west", "shared")];
        let client = start_with_tenants(
            &mut deployment,
            &tenants.map(|(name, audience)| (name, provider.format_tenant(name, audience))),
        )
        .await;
        for (claims, expected) in [
            (json!({}), "acme"),
            (json!({"tenant": "east"}), "acme"),
            (json!({"tenant": {"id": "the provider's own"}}), "acme"),
            (json!({"aud": ["other", "shop"]}), "acme"),
            (json!({"aud": null, "client_id": "shop"}), "acme"),
            (json!({"aud": "other", "client_id": "shop"}), "no tenant's audience"),
            (json!({"aud": "shared", "tenant": "west"}), "west"),
            (json!({"aud": "shared"}), "`tenant` claim must name one"),
            (json!({"aud": "shared", "tenant": "acme"}), "`tenant` claim must name one"),
        ] {
            assert_contains(&get_sale_name(&client, &provider.sign_token(claims)).await, expected);
        }
    }
}

#[tokio::test]
async fn each_rejection_names_its_cause() {
    let mut deployment = Deployment::new_embedded();
    let provider = Provider::start(Algorithm::EdDSA).await;
    let client =
        start_with_tenants(&mut deployment, &[("acme", provider.format_tenant("acme", "shop"))])
            .await;
    let replace_header = |header: &str| {
        let token = provider.sign_token(json!({}));
        format!("{}.{}", URL_SAFE_NO_PAD.encode(header), token.split_once('.').unwrap().1)
    };
    for (token, expected) in [
        (provider.sign_token(json!({"exp": 1})), "has expired"),
        (provider.sign_token(json!({"exp": null})), "`exp` claim: is required"),
        (provider.sign_token(json!({"nbf": 4e9})), "not valid yet"),
        (
            provider.sign_token(json!({"sub": "x".repeat(255)})),
            "`sub` claim: must be 1 to 128 bytes",
        ),
        (
            provider.sign_token(json!({"sub": "ana "})),
            "`sub` claim: must not start or end with whitespace",
        ),
        (provider.sign_token(json!({"iss": "other"})), "no tenant's issuer"),
        (provider.sign_token(json!({"seckill_role": "machine"})), "`jwks_machines`"),
        (replace_header(r#"{"alg":"EdDSA"}"#), "signature does not match"),
        (replace_header(r#"{"alg":"HS256"}"#), "signature does not match"),
        (replace_header(r#"{"alg":"EdDSA","kid":"other"}"#), "no key with the token's `kid`"),
        (replace_header(r#"{"alg":"none"}"#), "algorithm \"none\" is not supported"),
        (replace_header(r#"{"alg":"PS256"}"#), "algorithm \"PS256\" is not supported"),
        ("a-mistyped-key".into(), "neither a known key nor a well-formed JWT"),
    ] {
        let problem = client
            .with_credential(&token)
            .send_get("/v1/sales/mug")
            .await
            .expect_error(401, "unauthenticated");
        assert_contains(problem["detail"].as_str().unwrap(), expected);
    }
    deployment.run_command(&["token", "--user", "ana "]).await.expect_failure("whitespace");
}

#[tokio::test]
async fn machine_role_is_accepted_once_the_tenant_opts_in() {
    let mut deployment = Deployment::new_embedded();
    let provider = Provider::start(Algorithm::EdDSA).await;
    let table = provider.format_tenant("acme", "shop") + "jwks_machines = true";
    let client = start_with_tenants(&mut deployment, &[("acme", table)]).await;
    let manager = client.with_credential("acme-manage-key-0123456789");
    manager.create_draw(json!([{"id": "a", "prize": "Pin", "stock": 1}]), &["A1"]).await;
    let machine = client
        .with_credential(&provider.sign_token(json!({"sub": "m1", "seckill_role": "machine"})));
    assert_eq!(machine.redeem_code("bo", "A1").await.expect_status(201)["machine"], "m1");
}

#[tokio::test]
async fn cached_token_stops_working_when_it_expires_or_its_key_is_withdrawn() {
    let mut deployment = Deployment::new_embedded();
    let mut provider = Provider::start(Algorithm::EdDSA).await;
    let client =
        start_with_tenants(&mut deployment, &[("acme", provider.format_tenant("acme", "shop"))])
            .await;
    let long_lived = provider.sign_token(json!({}));
    assert_eq!(get_sale_name(&client, &long_lived).await, "acme");
    let short_lived = provider.sign_token(json!({"exp": jiff::Timestamp::now().as_second() + 2}));
    wait_until_equal("the token has expired", async || get_sale_name(&client, &short_lived).await)
        .await;

    provider.rotate_key();
    assert_eq!(get_sale_name(&client, &provider.sign_token(json!({}))).await, "acme");
    assert_contains(&get_sale_name(&client, &long_lived).await, "signature does not match");
}

#[tokio::test]
async fn queued_verifications_do_not_delay_another_tenants_payment() {
    let mut deployment = Deployment::new_embedded();
    let provider = Provider::start(Algorithm::ES384).await;
    let client =
        start_with_tenants(&mut deployment, &[("acme", provider.format_tenant("acme", "shop"))])
            .await;
    client.create_sale(1, json!({})).await;
    let order = client.place_order("ana").await.expect_status(201);
    // A wrong signature is never cached.
    let token = provider.sign_token(json!({}));
    let other_token = provider.sign_token(json!({"sub": "bo"}));
    let invalid = client.with_credential(&format!(
        "{}.{}",
        token.rsplit_once('.').unwrap().0,
        other_token.rsplit_once('.').unwrap().1
    ));
    let finished_count = std::cell::Cell::new(0);
    let flood = run_concurrently(400, 400, async |_| {
        assert!(matches!(invalid.send_get("/v1/sales/mug").await.status, 401 | 503));
        finished_count.update(|count| count + 1);
    });
    let pay = async {
        wait_until_equal(true, async || finished_count.get() > 0).await;
        client.pay_order(&order, "p").await["outcome"].take()
    };
    assert_eq!(tokio::join!(flood, pay).1, "confirmed");
}
