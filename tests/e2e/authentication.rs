//! Authentication with API keys and buyer tokens.

use jsonwebtoken::{Algorithm, EncodingKey, Header};

use crate::support::*;

fn sign_claims(algorithm: Algorithm, secret: &str, claims: &Value) -> String {
    let key = EncodingKey::from_secret(secret.as_bytes()).unwrap();
    jsonwebtoken::encode(&Header::new(algorithm), claims, &key).unwrap()
}

#[tokio::test]
async fn buyer_cannot_act_for_another_buyer() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await;
    client.create_sale(9, json!({})).await;
    let order_path = format!(
        "/v1/orders/{}",
        client.place_order("ana").await.expect_status(201)["order_no"].as_str().unwrap()
    );
    let [ana, bo] = [deployment.sign_token("ana").await, deployment.sign_token("bo").await]
        .map(|token| client.with_credential(&token));
    bo.send_get(&order_path).await.expect_error(404, "not_found");
    bo.send_post(&format!("{order_path}/cancel"), json!({})).await.expect_error(404, "not_found");
    ana.place_order("bo").await.expect_error(403, "forbidden");
    ana.place_order("ana").await.expect_status(200);
    ana.send_post(&format!("{order_path}/cancel"), json!({"forgive": true}))
        .await
        .expect_error(403, "forbidden");
    client.with_buyer("bo").send_get(&order_path).await.expect_error(404, "not_found");
}

#[tokio::test]
async fn token_needs_valid_claims_and_the_tenants_hs256_signature() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await;
    client.create_sale(9, json!({})).await;
    let secret = &deployment.settings["JWT_SECRET"];
    let now = jiff::Timestamp::now().as_second();
    let place_order = async |token: String| {
        client.with_credential(&token).send_post("/v1/sales/mug/orders", json!({})).await
    };

    let valid_claims =
        json!({"sub": 42, "exp": now as f64 + 600.5, "tenant": "default", "aud": "shop"});
    assert_eq!(
        place_order(sign_claims(Algorithm::HS256, secret, &valid_claims)).await.expect_status(201)
            ["user"],
        "42"
    );
    for claims in [
        json!({"sub": "ana", "exp": now - 2}),
        json!({"sub": "ana", "exp": now + 600, "nbf": now + 300}),
        json!({"sub": "ana"}),
        json!({"exp": now + 600}),
        json!({"sub": "", "exp": now + 600}),
        json!({"sub": "ana", "exp": now + 600, "tenant": "acme"}),
        json!({"sub": "ana", "exp": now + 600, "seckill_role": "admin"}),
    ] {
        place_order(sign_claims(Algorithm::HS256, secret, &claims))
            .await
            .expect_error(401, "unauthenticated");
    }
    let payload =
        sign_claims(Algorithm::HS256, secret, &valid_claims).split('.').nth(1).unwrap().to_owned();
    let unsigned = format!("eyJhbGciOiJub25lIn0.{payload}.");
    for token in [
        unsigned,
        sign_claims(Algorithm::HS512, &secret.repeat(2), &valid_claims),
        sign_claims(Algorithm::HS256, &"x".repeat(32), &valid_claims),
    ] {
        place_order(token).await.expect_error(401, "unauthenticated");
    }
}

#[tokio::test]
async fn first_secret_signs_and_all_verify_during_rotation() {
    let mut deployment = Deployment::new_embedded();
    let old_key = deployment.settings["ADMIN_KEY"].clone();
    let old_secret = deployment.settings["JWT_SECRET"].clone();
    let old_token = deployment.sign_token("ana").await;
    let new_key = "k".repeat(16);
    let new_secret = "s".repeat(32);
    deployment
        .set_variable("ADMIN_KEY", &format!("{new_key},{old_key}"))
        .set_variable("JWT_SECRET", &format!("{new_secret}, {old_secret}"));
    let client = deployment.start_server().await;
    client.create_sale(1, json!({})).await;
    let credentials = [new_key.clone(), deployment.sign_token("ana").await, old_key, old_token];
    let get_statuses = async || {
        run_concurrently(4, 1, async |index| {
            client.with_credential(&credentials[index]).send_get("/v1/sales/mug").await.status
        })
        .await
    };
    assert_eq!(get_statuses().await, [200; 4]);

    deployment
        .set_variable("ADMIN_KEY", &new_key)
        .set_variable("JWT_SECRET", &new_secret)
        .kill_and_restart()
        .await;
    assert_eq!(get_statuses().await, [200, 200, 401, 401]);
}

#[tokio::test]
#[ignore = "needs ab, Kafka and MySQL: use tests/run"]
async fn repeated_http_1_0_requests_of_one_buyer_create_one_order() {
    run_ab_with_one_buyer(&mut Deployment::new_embedded()).await;
    let mut deployment = Deployment::new_on_services();
    run_ab_with_one_buyer(&mut deployment).await;
    deployment.remove_resources().await;
}

async fn run_ab_with_one_buyer(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.create_sale(100, json!({})).await;
    std::fs::write(deployment.directory.path().join("body"), r#"{"quantity":1}"#).unwrap();
    let authorization = format!("Authorization: Bearer {}", deployment.sign_token("ana").await);
    for keep_alive in [&[][..], &["-k"]] {
        let mut ab = deployment.make_command("ab");
        ab.args([
            "-q",
            "-n",
            "10000",
            "-c",
            "200",
            "-p",
            "body",
            "-T",
            "application/json",
            "-H",
            &authorization,
        ]);
        ab.args(keep_alive).arg(format!("http://{}/v1/sales/mug/orders", client.get_address()));
        let report = Process::spawn(&mut ab)
            .wait_for_exit()
            .await
            .expect_success()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        assert_contains(&report, "Complete requests: 10000 Failed requests: 0");
        assert!(
            !report.contains("Non-2xx")
                && report.contains("Keep-Alive requests: 10000") != keep_alive.is_empty(),
            "{report}"
        );
    }
    assert_eq!(client.get_units().await, [99, 1, 0]);
}
