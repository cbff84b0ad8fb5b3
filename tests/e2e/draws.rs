//! Prize draws.

use std::fs;

use crate::support::*;

test_on_both_backends![
    thousand_redemptions_win_ten_prizes_and_rejected_codes_stay_valid,
    code_is_normalized_and_has_one_result,
];

async fn thousand_redemptions_win_ten_prizes_and_rejected_codes_stay_valid(
    deployment: &mut Deployment,
) {
    let client = deployment.set_variable("LOG_LEVEL", "debug").start_server().await;
    let slots =
        json!([{"id": 15, "prize": "Grand", "stock": 1}, {"id": 16, "prize": "Pin", "stock": 9}]);
    client.create_draw(slots, &[]).await;
    let generate_codes = async || {
        client
            .with_idempotency_key("batch")
            .send_post("/v1/draws/lucky/codes", json!({"count": 1000}))
            .await
            .expect_status(200)
    };
    let generated = generate_codes().await;
    let codes: Vec<&str> =
        generated["codes"].as_array().unwrap().iter().flat_map(Value::as_str).collect();
    let responses = run_concurrently(1000, 1000, async |index| {
        client.redeem_code(&format!("u{index}"), codes[index]).await
    })
    .await;
    let (winners, losers): (Vec<usize>, Vec<usize>) =
        (0..1000).partition(|&index| responses[index].status == 201);
    let count_winners =
        |prize| winners.iter().filter(|&&index| responses[index].json["prize"] == prize).count();
    assert_eq!([count_winners("Grand"), count_winners("Pin")], [1, 9]);
    assert!(losers.iter().all(|&index| responses[index].json["code"] == "sold_out"));
    deployment.wait_for_rows("SELECT count(*) FROM draw_results", &["10"]).await;

    let mut exposed_text =
        deployment.get_server().read_stderr() + &client.send_get("/metrics").await.text;
    for path in ["/v1/draws", "/v1/draws/lucky", "/v1/draws/lucky/results"] {
        exposed_text += &client.send_get(path).await.expect_status(200).to_string();
    }
    exposed_text += &String::from_utf8_lossy(
        &fs::read(deployment.get_data_path("log.sqlite-wal")).unwrap_or_default(),
    );
    assert!(
        !losers.iter().take(50).any(|&index| exposed_text.contains(codes[index])),
        "an unredeemed code was exposed"
    );

    deployment.kill_and_restart().await;
    assert_eq!(generate_codes().await, generated);
    assert_eq!(
        client.redeem_code(&format!("u{}", winners[0]), codes[winners[0]]).await.expect_status(200),
        responses[winners[0]].json
    );
    client
        .with_idempotency_key("more")
        .send_post("/v1/draws/lucky/stock", json!({"slot": "16", "delta": 990}))
        .await
        .expect_status(200);
    run_concurrently(losers.len(), 100, async |index| {
        client
            .redeem_code(&format!("u{}", losers[index]), codes[losers[index]])
            .await
            .expect_status(201)
    })
    .await;
    deployment.wait_for_rows("SELECT sum(available), sum(sold) FROM draw_stock", &["0|1000"]).await;
    let mut listed = client.send_get("/v1/draws").await.expect_status(200);
    let mut draw = client.send_get("/v1/draws/lucky").await.expect_status(200);
    assert_eq!(listed["data"][0]["slots"].take(), draw["slots"].take());
    let winner_results = client
        .send_get(&format!("/v1/draws/lucky/results?status=won&user=u{}", winners[0]))
        .await
        .expect_status(200);
    assert_eq!(winner_results["data"], json!([responses[winners[0]].json]));
    assert_contains(
        &deployment.run_command(&["audit"]).await.expect_success(),
        "1 draws, 1000 results",
    );
}

async fn code_is_normalized_and_has_one_result(deployment: &mut Deployment) {
    let other_key = "the-key-of-another-tenant";
    deployment.write_config(&format!(
        "tenants.other.keys = [{{ secret = '{other_key}', role = 'manage' }}]"
    ));
    let client = deployment.start_server().await;
    let slots = json!([{"id": "a", "prize": "Pin", "stock": 9}]);
    client.with_credential(other_key).create_draw(slots.clone(), &[]).await;
    client.create_draw(slots, &[]).await;
    client.put_sale("lucky", 1, json!({})).await.expect_status(201);
    let add_codes =
        async |codes| client.send_post("/v1/draws/lucky/codes", json!({"codes": codes})).await;
    let added = add_codes(json!(["00123", 123, " ab12 ", "AB12"])).await.expect_status(200);
    assert_eq!(added, json!({"added": 3, "duplicates": 1, "codes": []}));
    add_codes(json!(["fine", " "])).await.expect_invalid("codes[1]");
    add_codes(json!(vec!["x"; 2001])).await.expect_invalid("2000");

    let responses = run_concurrently(20, 20, async |buyer| {
        client.redeem_code(&buyer.to_string(), "Ab12").await
    })
    .await;
    let (accepted, rejected): (Vec<_>, Vec<_>) =
        responses.into_iter().partition(|response| response.status == 201);
    assert_eq!(
        (
            accepted.len(),
            rejected.iter().filter(|response| response.json["code"] == "code_used").count()
        ),
        (1, 19)
    );
    deployment.kill_and_restart().await;
    assert_eq!(add_codes(json!(["ab12"])).await.expect_status(200)["duplicates"], 1);
    assert_eq!(
        client
            .redeem_code(accepted[0].json["user"].as_str().unwrap(), "ab12")
            .await
            .expect_status(200),
        accepted[0].json
    );
    client.redeem_code("late", "ab12").await.expect_error(409, "code_used");
    client
        .with_credential(other_key)
        .redeem_code("ana", "00123")
        .await
        .expect_error(404, "unknown_code");
    for unknown in ["", "0123", "fine"] {
        client.redeem_code("ana", unknown).await.expect_error(404, "unknown_code");
    }
    client.redeem_code("ana", "00123").await.expect_status(201);
    client.redeem_code("ana", "123").await.expect_status(201);
    client
        .send_get(&format!("/v1/orders/{}", accepted[0].json["result_no"].as_str().unwrap()))
        .await
        .expect_error(404, "not_found");
}

#[tokio::test]
async fn machine_token_is_scoped_to_its_machine_and_buyers_see_no_weights() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await;
    let make_slot =
        |machine| json!({"id": "1", "machine": machine, "prize": machine, "stock": 1, "weight": 5});
    client.create_draw(json!([make_slot("m1"), make_slot("m2")]), &["one"]).await;
    let make_machine_client = async |machine| {
        client.with_credential(
            deployment.run_command(&["token", "--machine", machine]).await.expect_success().trim(),
        )
    };
    let m1 = make_machine_client("m1").await;
    let m2 = make_machine_client("m2").await;
    let ana = client.with_credential(&deployment.sign_token("ana").await);
    assert!(
        !ana.send_get("/v1/draws/lucky").await.expect_status(200).to_string().contains("weight")
    );
    assert_eq!(
        client.send_get("/v1/draws/lucky").await.expect_status(200)["slots"][0]["weight"],
        5
    );

    let at_other_machine = json!({"code": "one", "machine": "m2"});
    m1.with_buyer("ana")
        .send_post("/v1/draws/lucky/redemptions", at_other_machine)
        .await
        .expect_error(403, "forbidden");
    let result = m1.redeem_code("ana", "one").await.expect_status(201);
    assert_eq!(result["prize"], "m1");
    let path = format!("/v1/results/{}", result["result_no"].as_str().unwrap());
    let dispense_prize = async |machine: &TestClient| {
        machine.send_post(&format!("{path}/dispense"), json!({})).await
    };
    dispense_prize(&m2).await.expect_error(404, "not_found");
    dispense_prize(&m1.with_idempotency_key("drop")).await.expect_status(200);
    deployment.kill_and_restart().await;
    dispense_prize(&m1.with_idempotency_key("drop")).await.expect_status(200);
    dispense_prize(&m1).await.expect_error(409, "already_dispensed");
    assert_eq!(ana.send_get(&path).await.expect_status(200)["status"], "dispensing");
}
