//! The `rehearse` and `export` commands, the client's batcher, and the OpenAPI document.

use std::fs;

use futures_util::future::join_all;
use seckill::client::{ApiClient, BatchEndpoint, Batcher, ResultFormat};

use crate::support::*;

pub async fn start_with_key(deployment: &mut Deployment) -> TestClient {
    let client = deployment.start_server().await;
    let key = deployment.settings["ADMIN_KEY"].clone();
    deployment
        .set_variable("URL", &format!("http://{}", client.get_address()))
        .set_variable("KEY", &key);
    client
}

#[tokio::test]
async fn rehearsal_counts_match_and_deployment_settings_are_ignored() {
    let mut deployment = Deployment::new_embedded();
    deployment.set_variable("KAFKA", "127.0.0.1:1");
    let stdout =
        deployment.run_command(&["rehearse", "--buyers", "500", "--json"]).await.expect_success();
    let report: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(
        ["won", "sold_out", "paid", "cancelled", "expired"]
            .map(|field| report[field].as_u64().unwrap()),
        [100, 400, 70, 10, 20]
    );
    assert_eq!(
        report["stock_after"],
        json!({"total": 100, "available": 30, "reserved": 0, "sold": 70})
    );
    assert!(!deployment.get_data_path("").exists());
}

#[tokio::test]
async fn rehearsal_on_a_server_uses_only_the_rehearsal_tenant() {
    let mut deployment = Deployment::new_embedded();
    let key = make_unique_name();
    start_with_key(deployment.write_config(&format!(
        "tenants.rehearsal.keys = [{{ secret = '{key}', role = 'manage' }}]"
    )))
    .await;
    let rehearse_arguments = ["rehearse", "--buyers", "5", "--stock", "9"];
    deployment.run_command(&rehearse_arguments).await.expect_failure("[tenants.rehearsal]");
    assert_contains(
        &deployment
            .set_variable("KEY", &key)
            .run_command(&rehearse_arguments)
            .await
            .expect_success(),
        "the counts add up",
    );
    deployment
        .wait_for_rows("SELECT tenant, count(*) FROM orders GROUP BY tenant", &["rehearsal|5"])
        .await;
}

#[tokio::test]
async fn rehearsal_uses_batches_unless_disabled_and_keeps_its_report_fields() {
    let mut deployment = Deployment::new_embedded();
    let client = start_with_key(deployment.write_config("tenants.default.rehearsal = true")).await;
    let arguments = ["rehearse", "--buyers=300", "--stock=50", "--connections=40", "--json"];
    for (extra_flags, expected_counts) in
        [(&["--no-batch"][..], [0.0; 3]), (&[], [50.0, 250.0, 35.0])]
    {
        let output = deployment.run_command(&[&arguments, extra_flags].concat()).await;
        let report: Value = serde_json::from_str(&output.expect_success()).unwrap();
        assert_fields(
            &report,
            json!({
                "buyers": 300, "stock": 50, "connections": 40, "batched": extra_flags.is_empty(),
                "won": 50, "sold_out": 250, "paid": 35, "cancelled": 5, "expired": 10,
                "faults": [], "adds_up": true,
            }),
        );
        assert_contains(report["sale"].as_str().unwrap(), "rehearsal-");
        for field in [
            "/seconds",
            "/requests_per_second",
            "/latency_ms/p50",
            "/latency_ms/p99",
            "/latency_ms/max",
        ] {
            assert!(report.pointer(field).and_then(Value::as_f64) > Some(0.0), "{field}");
        }
        let outcomes = [("orders", "created"), ("orders", "sold_out"), ("payments", "ok")];
        for ((kind, outcome), expected_count) in outcomes.into_iter().zip(expected_counts) {
            let series =
                format!(r#"seckill_batch_results_total{{kind="{kind}",outcome="{outcome}"}}"#);
            assert_eq!(client.get_metric(&series).await.unwrap_or(0.0), expected_count, "{series}");
        }
    }
}

async fn start_with_api_client(deployment: &mut Deployment) -> (TestClient, ApiClient) {
    let client = start_with_key(deployment).await;
    let url = deployment.settings["URL"].parse().unwrap();
    let key = deployment.settings["KEY"].as_str().into();
    (client, ApiClient::connect(url, key).await.unwrap().0)
}

#[tokio::test]
async fn batcher_stays_within_the_server_limits_and_sells_in_request_order() {
    let mut deployment = Deployment::new_embedded();
    let (client, api_client) = start_with_api_client(&mut deployment).await;
    let sale = client.create_sale(6000, json!({})).await["id"].take();
    let batcher = Batcher::new(&api_client, BatchEndpoint::Orders, ResultFormat::Full);
    // The first 5,000 exceed the request limit, and the rest exceed the byte limit.
    let place_order = async |buyer: usize| {
        let note = "x".repeat(if buyer < 5000 { 0 } else { 900 });
        let order = json!({"sale": sale, "user": buyer.to_string(), "idempotency_key": "k", "metadata": {"note": note}});
        batcher.send_request(&order).await.unwrap()
    };
    let results = join_all((0..6500).map(place_order)).await;
    for (buyer, result) in results[..6000].iter().enumerate() {
        assert_eq!(result.parse_body::<Value>().unwrap()["user"], buyer.to_string());
    }
    for result in &results[6000..] {
        assert_eq!(result.get_problem_field("code").unwrap(), "sold_out");
    }
}

#[tokio::test]
async fn batcher_requests_minimal_results() {
    let mut deployment = Deployment::new_embedded();
    let (client, api_client) = start_with_api_client(&mut deployment).await;
    client.create_sale(1, json!({})).await;
    let order = client.place_order("ana").await.expect_status(201);
    let batcher = Batcher::new(&api_client, BatchEndpoint::Payments, ResultFormat::Minimal);
    let payments = [&order["order_no"], &json!("missing")]
        .map(|order_no| json!({"order_no": order_no, "payment_id": "p1"}));
    let (paid, missing) =
        tokio::join!(batcher.send_request(&payments[0]), batcher.send_request(&payments[1]));
    assert_eq!(
        paid.unwrap().parse_body::<Value>().unwrap(),
        json!({"outcome": "confirmed", "reason": null, "repeat": false})
    );
    let error = missing.unwrap().parse_body::<Value>().unwrap_err();
    assert_eq!(error.to_string(), "404 Not Found: not_found");
}

#[tokio::test]
async fn server_without_batch_endpoints_is_detected() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    let router = axum::Router::new().route("/v1/tenant", axum::routing::get(async || "{}"));
    tokio::spawn(axum::serve(listener, router).into_future());
    let (client, _) = ApiClient::connect(url, "key".into()).await.unwrap();
    assert!(!BatchEndpoint::Orders.is_supported_by(&client).await.unwrap());
}

#[tokio::test]
async fn export_has_every_row_and_escapes_formulas() {
    let mut deployment = Deployment::new_embedded();
    let client = start_with_key(&mut deployment).await;
    client.create_sale(2000, json!({})).await;
    let first = client.place_order("杯, \"x\"").await.expect_status(201);
    run_concurrently(1100, 50, async |buyer| {
        client.place_order(&format!("={buyer}")).await.expect_status(201)
    })
    .await;
    for id in ["+1", " @cmd", "a;-2", "a\r\n=3", "pay-1"] {
        client.pay_order(&first, id).await;
    }
    deployment.wait_for_rows("SELECT count(*) FROM payments", &["5"]).await;
    let export_column = async |list, name| {
        let text = deployment.run_command(&["export", list]).await.expect_success();
        let rows = csv::Reader::from_reader(text.as_bytes())
            .into_deserialize::<std::collections::HashMap<String, String>>();
        Vec::from_iter(rows.map(|row| row.unwrap().remove(name).unwrap()))
    };
    let users = export_column("orders", "user").await;
    assert_eq!((users.len(), &*users[0]), (1101, "杯, \"x\""));
    assert!(users[1..].iter().all(|user| user.starts_with("'=")));
    let mut payments = export_column("payments", "payment_id").await;
    payments.sort();
    assert_eq!(payments, ["' @cmd", "'+1", "a\r\n'=3", "a;'-2", "pay-1"]);
}

#[tokio::test]
async fn openapi_document_has_every_route_and_no_dangling_reference() {
    let mut deployment = Deployment::new_embedded();
    let document = deployment
        .start_server()
        .await
        .without_credential()
        .send_get("/openapi.json")
        .await
        .expect_status(200);
    for (method, path) in seckill::api::list_routes()
        .filter(|(_, path)| path.starts_with("/v1") && !path.ends_with("link"))
        // Skips the routes that URL normalization produces from the payment ids `.` and `..`.
        .filter(|(_, path)| !path.ends_with("settle") || path.contains("{payment_id}"))
    {
        assert!(
            document["paths"][path][method.to_lowercase()]["operationId"].is_string(),
            "{method} {path}"
        );
    }
    let text = document.to_string();
    for reference in text.split(r##""$ref":"#"##).skip(1).flat_map(|rest| rest.split('"').next()) {
        assert!(document.pointer(reference).is_some(), "{reference}");
    }
    let manual = ["api", "campaigns", "drops", "draws"]
        .map(|page| {
            fs::read_to_string(format!("{}/docs/{page}.md", env!("CARGO_MANIFEST_DIR"))).unwrap()
        })
        .concat();
    for code in document["components"]["schemas"]["Problem"]["properties"]["code"]["enum"]
        .as_array()
        .unwrap()
    {
        assert!(
            manual.contains(&format!("`{}`", code.as_str().unwrap())),
            "the manual lacks {code}"
        );
    }
    assert_contains(
        &deployment.run_command(&["completions", "bash"]).await.expect_success(),
        "--handover-seconds",
    );
}
