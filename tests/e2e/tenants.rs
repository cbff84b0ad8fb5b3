//! Authorization by role, and isolation between tenants.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use openssl::{
    ec::{EcGroup, EcKey},
    nid::Nid,
    pkey::PKey,
    rsa::Rsa,
};

use crate::support::*;

fn make_key(tenant: &str, role: &str) -> String {
    format!("{tenant}-{role}-key-of-some-length")
}

fn format_tenant(name: &str) -> String {
    let keys = ["manage", "shop", "read"]
        .map(|role| format!("{{ secret = '{}', role = '{role}' }}", make_key(name, role)));
    format!(
        "[tenants.{name}]\nkeys = [{}]\njwt_secret = '{}'\ncors_origins = ['https://{name}.example/']\n",
        keys.join(","),
        name.repeat(32)
    )
}

/// The method, the route, the allowed callers and the cross-tenant result. The callers are Admin,
/// Manage, Shop, Read, Buyer, machine (V) and aNonymous. An allowed caller of another tenant gets
/// a 404, a batch whose result is a 404, an empty list, or its own resources.
const ROUTES: &[(&str, &str, &str, &str)] = &[
    ("GET", "/", "AMSRBVN", "own"),
    ("GET", "/console/{file}", "AMSRBVN", "own"),
    ("GET", "/openapi.json", "AMSRBVN", "own"),
    ("GET", "/v1/tenant", "AMSR", "own"),
    ("GET", "/healthz", "AMSRBVN", "own"),
    ("GET", "/readyz", "AMSRBVN", "own"),
    ("GET", "/metrics", "A", "own"),
    ("GET", "/v1/cluster", "A", "own"),
    ("POST", "/v1/clock/reset", "A", "own"),
    ("GET", "/v1/cluster/link", "", "own"),
    ("GET", "/v1/sales", "AMSR", "empty"),
    ("GET", "/v1/sales/{sale}", "AMSRB", "404"),
    ("PATCH", "/v1/sales/{sale}", "AM", "404"),
    ("DELETE", "/v1/sales/{sale}", "AM", "404"),
    ("POST", "/v1/sales/{sale}/stock", "AM", "404"),
    ("GET", "/v1/sales/{sale}/ledger", "AMSR", "404"),
    ("POST", "/v1/sales/{sale}/orders", "AMSB", "404"),
    ("GET", "/v1/sales/{sale}/orders/mine", "AMSRB", "404"),
    ("GET", "/v1/sales/{sale}/entries", "AMSR", "404"),
    ("POST", "/v1/sales/{sale}/entries", "AMSB", "404"),
    ("GET", "/v1/sales/{sale}/entries/mine", "AMSRB", "404"),
    ("DELETE", "/v1/sales/{sale}/entries/mine", "AMSB", "404"),
    ("GET", "/v1/orders", "AMSR", "empty"),
    ("GET", "/v1/orders/{order_no}", "AMSRB", "404"),
    ("POST", "/v1/orders/{order_no}/cancel", "AMSB", "404"),
    ("POST", "/v1/orders/{order_no}/extend", "AMS", "404"),
    ("POST", "/v1/orders/{order_no}/refund", "AMS", "404"),
    ("POST", "/v1/orders/{order_no}/payments", "AMS", "404"),
    ("POST", "/v1/orders/{order_no}/payments/{payment_id}/settle", "AMS", "404"),
    ("POST", "/v1/orders/{order_no}/payments/settle", "AMS", "404"),
    ("POST", "/v1/orders/{order_no}/settle", "AMS", "404"),
    ("POST", "/v1/batch/orders", "AMS", "404 result"),
    ("POST", "/v1/batch/payments", "AMS", "404 result"),
    ("GET", "/v1/payments", "AMSR", "empty"),
    ("GET", "/v1/refunds", "AMSR", "empty"),
    ("GET", "/v1/draws", "AMSR", "empty"),
    ("GET", "/v1/draws/{draw}", "AMSRB", "404"),
    ("PATCH", "/v1/draws/{draw}", "AM", "404"),
    ("DELETE", "/v1/draws/{draw}", "AM", "404"),
    ("POST", "/v1/draws/{draw}/stock", "AM", "404"),
    ("POST", "/v1/draws/{draw}/codes", "AM", "404"),
    ("POST", "/v1/draws/{draw}/codes/revoke", "AM", "404"),
    ("POST", "/v1/draws/{draw}/redemptions", "AMSBV", "404"),
    ("GET", "/v1/draws/{draw}/results", "AMSR", "404"),
    ("GET", "/v1/results/{result_no}", "AMSRB", "404"),
    ("POST", "/v1/results/{result_no}/dispense", "AMSV", "404"),
    ("POST", "/v1/results/{result_no}/report", "AMSV", "404"),
    ("GET", "/v1/dead-letters", "AMSR", "empty"),
    ("POST", "/v1/dead-letters/{id}/retry", "AM", "404"),
    // Last, because these create a sale and a draw with the same ids in the other tenants.
    ("PUT", "/v1/sales/{sale}", "AM", "own"),
    ("PUT", "/v1/draws/{draw}", "AM", "own"),
];

fn make_request_body(method: &str, path: &str, order: &Value) -> Value {
    match (method, path.rsplit('/').next().unwrap()) {
        ("PUT", "{sale}") => json!({"name": "Own", "price": "1", "currency": "USD", "stock": 1}),
        ("PUT", _) => json!({"name": "Own", "slots": [{"id": "a", "prize": "Own", "stock": 1}]}),
        (_, "orders") if path.contains("batch") => {
            json!({"requests": [make_order_request("mug", "bo")]})
        }
        (_, "payments") if path.contains("batch") => {
            json!({"requests": [make_payment_request(order)]})
        }
        (_, "stock") if path.contains("draws") => json!({"slot": "a", "delta": 1}),
        (_, "stock") => json!({"delta": 1}),
        (_, "extend") => json!({"expires_at": "2099-01-01T00:00:00Z"}),
        (_, "refund") => json!({"restock": true}),
        (_, "payments") => json!({"payment_id": "p"}),
        (_, "codes" | "revoke") => json!({"codes": ["two"]}),
        (_, "redemptions") => json!({"code": "one"}),
        (_, "report") => json!({"ok": true}),
        _ => json!({}),
    }
}

#[tokio::test]
async fn every_route_enforces_roles_and_tenant_isolation() {
    let mut missing: Vec<_> = seckill::api::list_routes().collect();
    missing.retain(|route| !ROUTES.iter().any(|row| (row.0, row.1) == *route));
    assert_eq!(missing, [], "these routes are missing from ROUTES");

    let mut deployment = Deployment::new_embedded();
    let admin = deployment
        .write_config(&(format_tenant("acme") + &format_tenant("rival")))
        .start_server()
        .await
        .with_buyer("ana")
        .with_idempotency_key("k");
    let mut callers = vec![
        ("default", 'A', admin.clone()),
        ("acme", 'N', admin.without_credential()),
        ("acme", 'N', admin.with_credential("wrong")),
    ];
    for name in ["acme", "rival"] {
        callers.extend([('M', "manage"), ('S', "shop"), ('R', "read")].map(
            |(caller_code, role)| (name, caller_code, admin.with_credential(&make_key(name, role))),
        ));
        for (caller_code, flag, id) in [('B', "--user", "ana"), ('V', "--machine", "m1")] {
            let token = deployment
                .run_command(&["token", "--tenant", name, flag, id])
                .await
                .expect_success();
            callers.push((name, caller_code, admin.with_credential(token.trim())));
        }
    }
    let acme = admin.with_credential(&make_key("acme", "manage"));
    acme.create_sale(9, json!({"waitlist": true, "limit_per_user": null, "rate_limit": null}))
        .await;
    let order = acme.place_order("ana").await.expect_status(201);
    for payment_id in ["first", ".", ".."] {
        acme.pay_order(&order, payment_id).await;
    }
    acme.post_refund(&order, json!({"refund_id": "r", "amount": "1"})).await.expect_status(200);
    acme.create_draw(json!([{"id": "a", "prize": "Pin", "stock": 9}]), &["one"]).await;
    let result = acme
        .send_post("/v1/draws/lucky/redemptions", json!({"code": "one", "machine": "m1"}))
        .await
        .expect_status(201);
    deployment.wait_for_rows("SELECT count(*) FROM draw_results, payments, refunds", &["3"]).await;

    for &(method, route, allowed_callers, cross_tenant_result) in ROUTES {
        let path = (route
            .replace("{sale}", "mug")
            .replace("{draw}", "lucky")
            .replace("{payment_id}", "p")
            .replace("{id}", "1")
            .replace("{file}", "main.js"))
        .replace("{order_no}", order["order_no"].as_str().unwrap())
        .replace("{result_no}", result["result_no"].as_str().unwrap());
        let is_batch = route.starts_with("/v1/batch/");
        for (tenant, caller_code, caller) in &callers {
            let caller = match is_batch {
                true => caller.without_header("seckill-user").without_header("idempotency-key"),
                false => caller.clone(),
            };
            let body = make_request_body(method, route, &order).to_string();
            let reply = caller.send_request(method, &path, body).await;
            let batch_result = &reply.json["results"][0];
            let is_expected =
                match (allowed_callers.contains(*caller_code), *tenant, cross_tenant_result) {
                    (false, ..) => {
                        reply.status
                            == if *caller_code == 'N' || allowed_callers.is_empty() {
                                401
                            } else {
                                403
                            }
                    }
                    (true, "acme", _) if route.ends_with("retry") => reply.status == 404,
                    (true, "acme", _) if is_batch => {
                        matches!(batch_result["status"].as_u64(), Some(200 | 201))
                    }
                    (true, "acme", _) => matches!(reply.status, 200 | 201 | 409),
                    (true, _, "404") => reply.json["code"] == "not_found",
                    (true, _, "404 result") => batch_result["body"]["code"] == "not_found",
                    (true, _, "empty") => reply.json["data"] == json!([]),
                    (true, ..) => matches!(reply.status, 200 | 201),
                };
            assert!(
                is_expected,
                "{method} {route} by {caller_code} of {tenant}: {} {}",
                reply.status, reply.text
            );
        }
    }
}

#[tokio::test]
async fn public_sale_is_cacheable_and_gated_sale_requires_its_claim() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment
        .write_config(&(format_tenant("acme") + &format_tenant("rival")))
        .start_server()
        .await;
    let acme = client.with_credential(&make_key("acme", "manage"));
    let browser_client = client.without_credential().with_header("origin", "https://acme.example");
    acme.create_sale(1, json!({"gated": true})).await;
    for path in
        ["/v1/sales/mug?tenant=acme", "/v1/sales/none?tenant=acme", "/v1/sales/mug?tenant=none"]
    {
        browser_client.send_get(path).await.expect_error(401, "unauthenticated");
    }
    acme.patch_sale(json!({"public": true})).await.expect_status(200);
    let response = browser_client.send_get("/v1/sales/mug?tenant=acme").await;
    let headers = ["cache-control", "access-control-allow-origin", "vary"]
        .map(|name| response.headers[name].to_str().unwrap());
    assert_eq!(headers, ["public, max-age=1", "https://acme.example", "Origin"]);
    let from_rival = browser_client
        .with_header("origin", "https://rival.example")
        .send_get("/v1/sales/mug?tenant=acme")
        .await;
    assert!(!from_rival.headers.contains_key("access-control-allow-origin"));
    assert!(!acme.send_get("/v1/sales/mug").await.headers.contains_key("cache-control"));

    acme.send_get("/v1/sales/mug?tenant=acme").await.expect_status(200);
    for method in ["GET", "PATCH"] {
        acme.send_request(method, "/v1/sales/mug?tenant=rival", "")
            .await
            .expect_error(404, "not_found");
    }

    let preflight = browser_client.with_header("access-control-request-method", "POST");
    let allowed = preflight.send_request("OPTIONS", "/v1/sales/mug/orders", "").await;
    assert_contains(
        allowed.headers["access-control-allow-headers"].to_str().unwrap(),
        "Idempotency-Key",
    );
    preflight
        .with_header("origin", "https://evil.example")
        .send_request("OPTIONS", "/v1/sales/mug/orders", "")
        .await
        .expect_error(403, "forbidden");

    for (buyer, sale, status) in
        [("ana", "tee", 403), ("ana", "mug", 201), ("bo", "mug", 409), ("cy", "tee", 403)]
    {
        let token = deployment
            .run_command(&["token", "--tenant", "acme", "--user", buyer, "--sale", sale])
            .await
            .expect_success();
        client.with_credential(token.trim()).place_order(buyer).await.expect_status(status);
    }
}

#[tokio::test]
async fn jwks_is_cached_and_rotates_and_token_cannot_choose_its_algorithm() {
    let rsa = Rsa::generate(2048).unwrap();
    let ec = PKey::from_ec_key(
        EcKey::generate(&EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap()).unwrap(),
    )
    .unwrap();
    let old =
        (Algorithm::RS256, "old", EncodingKey::from_rsa_der(&rsa.private_key_to_der().unwrap()));
    let new =
        (Algorithm::ES256, "new", EncodingKey::from_ec_der(&ec.private_key_to_pkcs8().unwrap()));
    let make_jwks = |(algorithm, id, key): &(Algorithm, &str, EncodingKey)| {
        let mut jwk = Jwk::from_encoding_key(key, *algorithm).unwrap();
        jwk.common.key_id = Some(id.to_string());
        json!({"keys": [{"kty": "novel"}, {"kty": "oct", "kid": "old", "k": URL_SAFE_NO_PAD.encode("s".repeat(32))}, jwk]})
    };
    let mut deployment = Deployment::new_embedded();
    let provider = MockReceiver::new_started().await;
    provider.respond_with(|_| 500);
    let jwks = format!(
        "jwks_url = '{}'\nissuer = 'https://id.example'\naudience = 'shop'\n",
        provider.get_url()
    );
    let client =
        deployment.write_config(&format!("{}{jwks}", format_tenant("acme"))).start_server().await;
    client.with_credential(&make_key("acme", "manage")).create_sale(1, json!({})).await;
    let get_status = async |(algorithm, id, key): &(Algorithm, &str, EncodingKey),
                            changes: Value| {
        let mut claims = json!({"sub": "ana", "exp": 4e9 as u64, "tenant": "acme", "iss": "https://id.example", "aud": "shop"});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let header = Header { kid: Some(id.to_string()), ..Header::new(*algorithm) };
        client
            .with_credential(&jsonwebtoken::encode(&header, &claims, key).unwrap())
            .send_get("/v1/sales/mug")
            .await
            .status
    };
    assert_eq!(get_status(&old, json!({})).await, 503);
    provider.set_body(&make_jwks(&old));
    provider.respond_with(|_| 200);
    assert_eq!(get_status(&old, json!({})).await, 200);

    let fetch_count = provider.list_requests().len();
    for changes in
        [json!({"iss": "other"}), json!({"aud": "other"}), json!({"aud": null}), json!({"exp": 1})]
    {
        assert_eq!(get_status(&old, changes).await, 401);
    }
    for secret in [
        rsa.public_key_to_pem().unwrap(),
        "s".repeat(32).into(),
        deployment.settings["JWT_SECRET"].clone().into(),
    ] {
        assert_eq!(
            get_status(
                &(Algorithm::HS256, "old", EncodingKey::from_secret(&secret).unwrap()),
                json!({})
            )
            .await,
            401
        );
    }
    assert_eq!(
        (get_status(&old, json!({})).await, provider.list_requests().len()),
        (200, fetch_count)
    );

    provider.set_body(&make_jwks(&new));
    assert_eq!([get_status(&new, json!({})).await, get_status(&old, json!({})).await], [200, 401]);
}

#[tokio::test]
async fn invalid_tenant_setting_is_reported_without_its_secret() {
    let long_secret = "hush".repeat(8);
    for (table, cause) in [
        (format!("keys = ['{long_secret}']"), "tenants.acme.keys[0]: expected a table"),
        (
            format!("keys = [{{ secret = 'x', role = '{long_secret}' }}]"),
            "keys[0].role: expected one of",
        ),
        (
            "keys = [{ secret = 'hush', role = 'shop' }]".into(),
            "keys[0].secret: must be 16 characters",
        ),
        (
            format!(
                "keys = [{{ secret = '{long_secret}', role = 'shop' }}, {{ secret = '{long_secret}', role = 'read' }}]"
            ),
            "is also another key",
        ),
        ("jwt_secret = 'hush'".into(), "jwt_secret: must be 32"),
        ("jwks_url = 'https://id.example/hush'".into(), "issuer and audience"),
        ("cors_origins = ['shop.example']".into(), "https://shop.example"),
        (
            "webhooks = [{ url = 'https://shop.example', secret = 'hush' }]".into(),
            "webhooks[0].secret: must be `whsec_`",
        ),
        ("webhook = []".into(), "unknown field `webhook`"),
    ] {
        let stderr = Deployment::new_embedded()
            .write_config(&format!("[tenants.acme]\n{table}"))
            .run_command(&["serve"])
            .await
            .expect_failure(cause);
        assert!(!stderr.contains("hush"), "{stderr}");
    }
}
