//! The console and the example shop, in headless Chromium.

use std::path::Path;

use fantoccini::{Locator, key::Key};

use crate::support::*;

const MARKUP: &str = "<img src=x onerror=alert(1)>杯";

async fn sign_in(deployment: &Deployment, key: &str, is_phone: bool) -> Browser {
    let browser =
        Browser::open(&format!("http://{}/", deployment.client.get_address()), is_phone).await;
    browser.wait_for_text("Sign in").await;
    browser.run_script("window.pageErrors = []; for (const kind of ['error', 'unhandledrejection', 'securitypolicyviolation']) addEventListener(kind, (event) => pageErrors.push(`${kind} ${event.message ?? event.reason}`))").await;
    browser.type_keys(&format!("wrong{}", Key::Enter)).await;
    browser.wait_for_text("Not signed in").await;
    browser.type_keys(&format!("{key}{}", Key::Enter)).await;
    browser.wait_for_text("Sign out").await;
    browser
}

async fn assert_page_healthy(browser: &Browser) {
    let count_external_requests = "performance.getEntriesByType('resource').filter((entry) => !entry.name.startsWith(location.origin)).length";
    let state = browser.run_script(&format!("return [pageErrors, document.images.length, {count_external_requests}, document.documentElement.scrollWidth <= visualViewport.width + 1]")).await;
    assert_eq!(
        state,
        json!([[], 0, 0, true]),
        "expected no page errors, images, external requests or horizontal overflow"
    );
}

#[tokio::test]
#[ignore = "needs Chromium: use tests/run"]
async fn operator_manages_a_sale_from_creation_to_refund() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await;
    assert_contains(
        client.send_get("/").await.headers["content-security-policy"].to_str().unwrap(),
        "default-src 'none'",
    );
    let browser = sign_in(&deployment, &deployment.settings["ADMIN_KEY"], false).await;

    browser.click_button("New sale").await;
    browser
        .fill_form(&[
            ("id", "mug"),
            ("name", "Enamel mug"),
            ("price", "9.999"),
            ("currency", "cny"),
            ("stock", "2"),
        ])
        .await;
    browser.run_script("document.querySelector('[name=ends_at]').value = '2099-03-01T10:00:00'; document.querySelector('[name=waitlist]').click()").await;
    browser.click_button("Create").await;
    browser.wait_for_text("price: CNY has 2 decimal places").await;
    browser.save_screenshot("console-form").await;
    browser.fill_form(&[("price", "9.90")]).await;
    browser.confirm_dialog("Create").await;
    browser.wait_for_text("10:00:00 GMT+8").await;
    assert_eq!(client.send_get("/v1/sales/mug").await.json["ends_at"], "2099-03-01T02:00:00Z");

    let markup_order = client.place_order(MARKUP).await.expect_status(201);
    let paid_order = client.place_order("ana").await.expect_status(201);
    client.pay_order(&paid_order, "first").await;
    client.pay_order(&paid_order, "a/second?").await;
    client
        .with_buyer("机器人")
        .send_post("/v1/sales/mug/entries", json!({}))
        .await
        .expect_status(201);
    browser.wait_for_text("reserved 1").await;
    deployment.wait_for_rows("SELECT count(*) FROM entries", &["1"]).await;
    browser.click_button("Waiting list").await;
    browser.click_button("Remove").await;
    browser.confirm_dialog("Remove").await;
    wait_until_equal(0, async || client.send_get("/v1/sales/mug").await.json["waiting"].take())
        .await;

    browser.click_button("Pause").await;
    browser.click_button("Resume").await;
    browser.wait_for_text("Pause").await;
    for (paused, label) in [(true, "Resume"), (false, "Pause")] {
        client.patch_sale(json!({"paused": paused})).await.expect_status(200);
        browser.wait_for_text(label).await;
    }
    browser.click_button("Edit").await;
    browser.fill_form(&[("name", MARKUP)]).await;
    browser.confirm_dialog("Save").await;
    wait_until_equal(MARKUP, async || {
        browser.run_script("return document.querySelector('h1').textContent").await
    })
    .await;
    browser.click_button("Restock").await;
    browser.fill_form(&[("delta", "5"), ("reason", "found a box")]).await;
    browser.confirm_dialog("Change stock").await;
    browser.wait_for_text("available 5").await;
    deployment.wait_for_rows("SELECT available FROM stock", &["5"]).await;
    browser.click_button("Ledger").await;
    browser.wait_for_text("adjusted, found a box").await;
    assert_page_healthy(&browser).await;

    browser.page.goto(&format!("http://{}/#/orders", client.get_address())).await.unwrap();
    browser.fill_form(&[("search", &format!("{MARKUP}{}", Key::Enter))]).await;
    browser.click_button(markup_order["order_no"].as_str().unwrap()).await;
    browser.click_button("Cancel").await;
    browser.type_keys(&Key::Escape.to_string()).await;
    assert_eq!(
        client.get_order(&markup_order).await.json["status"],
        "reserved",
        "the order was cancelled without confirmation"
    );
    browser.click_button("Cancel").await;
    browser.confirm_dialog("Cancel the order").await;
    client.wait_for_status(&markup_order, "cancelled").await;

    browser.click_button("Refunds due").await;
    browser.click_button("Settle").await;
    browser.confirm_dialog("Settle").await;
    browser.click_button("Orders").await;
    browser
        .fill_form(&[(
            "search",
            &format!("{}{}", paid_order["order_no"].as_str().unwrap(), Key::Enter),
        )])
        .await;
    browser.wait_for_text("Settled").await;
    browser.click_button("Refund").await;
    browser.confirm_dialog("Refund the order").await;
    assert_eq!(client.get_units().await, [6, 0, 0]);

    browser.click_button("Cluster").await;
    browser.wait_for_text(&client.get_address()).await;
    browser.save_screenshot("console-cluster").await;
    assert_page_healthy(&browser).await;
}

async fn select_option(browser: &Browser, label: &str) {
    wait_until(async || {
        browser.page.find(Locator::Css("dialog select")).await?.select_by_label(label).await
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Chromium: use tests/run"]
async fn operator_manages_a_campaign_and_refunds_part_of_a_cart() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await;
    let campaign = json!({
        "name": "Festival", "price": "80.00", "currency": "EUR", "limit_per_user": null,
        "offer_seconds": null, "max_abandoned": 1,
        "groups": [{"id": "venue", "name": "Hall", "stock": 50}, {"id": "merch"}],
        "variants": [
            {"id": "adult", "name": "Adult", "group": "venue"},
            {"id": "child", "group": "venue", "price": "40.00", "max_units": 5},
            {"id": "mug", "group": "merch", "price": "9.90", "stock": 7},
        ],
    });
    client.send_with_retries("PUT", "/v1/sales/fest", campaign).await.expect_status(201);
    let send_order = async |buyer: &str, body: Value| {
        client.with_buyer(buyer).send_post("/v1/sales/fest/orders", body).await
    };
    let browser = sign_in(&deployment, &deployment.settings["ADMIN_KEY"], false).await;
    let open_page = async |path: &str| {
        browser.page.goto(&format!("http://{}/#/{path}", client.get_address())).await.unwrap();
    };

    open_page("sales/fest").await;
    browser.wait_for_text("available 57").await;
    browser.wait_for_text("shared, at most 5").await;
    browser.click_button("Restock").await;
    select_option(&browser, "group venue: Hall").await;
    browser.fill_form(&[("delta", "10")]).await;
    browser.confirm_dialog("Change stock").await;
    browser.wait_for_text("venue\tHall\topen\t60").await;
    for (action, expected_row) in [
        ("Pause group merch", "mug\tmerch\t–\tpaused"),
        ("Resume group merch", "mug\tmerch\t–\topen"),
        ("Pause variant child", "child\tvenue\t–\tpaused"),
    ] {
        browser.click_button("Pause variants").await;
        select_option(&browser, action).await;
        browser.confirm_dialog("Apply").await;
        browser.wait_for_text(expected_row).await;
    }
    browser.click_button("Edit").await;
    browser.fill_form(&[("max_per_order", "4")]).await;
    browser.confirm_dialog("Save").await;
    browser.wait_for_text("Limit per order\n4").await;
    browser.save_screenshot("console-campaign").await;

    let lines = json!([{"variant": "adult", "quantity": 2}, {"variant": "mug", "quantity": 1}]);
    let metadata = json!({"note": MARKUP, "cart": u64::MAX});
    let cart =
        send_order("ana", json!({"lines": lines, "metadata": metadata})).await.expect_status(201);
    let cart_path = format!("orders/{}", cart["order_no"].as_str().unwrap());
    let payment = json!({"payment_id": "p", "extra_amount": "5.00"});
    client.send_post(&format!("/v1/{cart_path}/payments"), payment).await.expect_status(200);
    deployment.wait_for_rows("SELECT count(*) FROM payments", &["1"]).await;
    open_page("orders").await;
    browser.wait_for_text("fest: 2 × adult, 1 × mug").await;
    open_page(&cart_path).await;
    for expected in [MARKUP, &u64::MAX.to_string(), "174.90 EUR, of which 5.00 extra"] {
        browser.wait_for_text(expected).await;
    }
    browser.click_button("Refund").await;
    browser.fill_form(&[("quantity0", "0"), ("quantity1", "0")]).await;
    browser.click_button("Refund the order").await;
    browser.wait_for_text("Enter units or an amount").await;
    browser.fill_form(&[("quantity0", "1"), ("amount", "70")]).await;
    browser.confirm_dialog("Refund the order").await;
    browser.wait_for_text("1 × adult\t70.00 EUR\tno").await;
    assert_eq!(client.get_order(&cart).await.json["status"], "paid");
    browser.save_screenshot("console-cart").await;

    let abandoned = send_order("bo", json!({"variant": "mug"})).await.expect_status(201);
    let abandoned_path = format!("orders/{}", abandoned["order_no"].as_str().unwrap());
    client.send_post(&format!("/v1/{abandoned_path}/cancel"), json!({})).await.expect_status(200);
    send_order("bo", json!({"variant": "mug"})).await.expect_error(409, "too_many_abandoned");
    open_page(&abandoned_path).await;
    browser.click_button("Forgive").await;
    browser.confirm_dialog("Forgive the order").await;
    send_order("bo", json!({"variant": "mug"})).await.expect_status(201);

    open_page("sales/fest").await;
    browser.click_button("Archive").await;
    browser.wait_for_text("Unarchive").await;
    wait_until_equal(json!([]), async || client.send_get("/v1/sales").await.json["data"].take())
        .await;
    open_page("sales").await;
    browser.wait_for_text("There are no sales yet").await;
    browser.run_script("document.querySelector('[name=archived]').click()").await;
    browser.wait_for_text("Festival\tarchived").await;

    client.create_sale(1, json!({})).await;
    open_page("sales/mug").await;
    browser.click_button("Delete").await;
    browser.confirm_dialog("Delete permanently").await;
    client.send_get("/v1/sales/mug").await.expect_error(404, "not_found");
    assert_page_healthy(&browser).await;
}

#[tokio::test]
#[ignore = "needs Chromium: use tests/run"]
async fn draws_and_dead_letters_work_on_a_phone_and_by_keyboard() {
    let mut deployment = Deployment::new_embedded();
    let receiver = MockReceiver::new_started().await;
    let key = make_unique_name();
    receiver.respond_with(|_| 400);
    deployment.write_config(&format!(
        "[tenants.acme]\nkeys = [{{ secret = '{key}', role = 'manage' }}]\nwebhooks = [{}]",
        receiver.format_webhook(", max_rejections = 1")
    ));
    let client = deployment.start_server().await.with_credential(&key);
    let browser = sign_in(&deployment, &key, true).await;

    browser.click_button("Draws").await;
    browser.wait_for_text("There are no draws yet").await;
    for keys in [
        Key::Tab.to_string(),
        Key::Enter.to_string(),
        format!("lucky{0}Lucky{0}15, Grand prize, 1{0}", Key::Tab),
    ] {
        browser.type_keys(&keys).await;
    }
    browser.confirm_dialog("Create").await;
    browser.click_button("Edit").await;
    browser.fill_form(&[("slots", "16, Pin, 9,000")]).await;
    browser.click_button("Save").await;
    browser.wait_for_text("9,000").await;
    browser.fill_form(&[("slots", "16, Pin, 9")]).await;
    browser.confirm_dialog("Save").await;
    browser.wait_for_text("left 10").await;
    browser.click_button("Generate codes").await;
    browser.fill_form(&[("count", "3")]).await;
    browser.confirm_dialog("Generate and download").await;
    assert_eq!(client.send_get("/v1/draws/lucky").await.json["code_count"], 3);
    client.send_post("/v1/draws/lucky/codes", json!({"codes": ["one"]})).await.expect_status(200);
    browser.run_script("document.querySelector('.scroll').focus()").await;
    client.redeem_code(MARKUP, "one").await.expect_status(201);
    browser.wait_for_text("Codes\n4").await;
    browser.wait_for_text("drawn 1").await;
    client.send_post("/v1/draws/lucky/codes", json!({"codes": ["two"]})).await.expect_status(200);
    browser.click_button("Revoke codes").await;
    browser.fill_form(&[("codes", "one\n\ntwo\nthree")]).await;
    browser.confirm_dialog("Revoke").await;
    browser.wait_for_text("1 revoked, 1 already used, 1 unknown").await;
    browser.save_screenshot("console-phone").await;
    assert_page_healthy(&browser).await;

    wait_until_equal(true, async || {
        client.send_get("/v1/dead-letters").await.json["data"][0].is_object()
    })
    .await;
    browser.click_button("Dead letters").await;
    browser.wait_for_text("draw.won to").await;
    assert_page_healthy(&browser).await;
    receiver.respond_with(|_| 200);
    browser.click_button("Retry").await;
    browser.wait_for_text("Nothing has been rejected").await;
    assert!(
        !browser.run_script("return document.body.innerText").await.to_string().contains("Cluster")
    );
}

/// Also saves the README's screenshot.
#[tokio::test]
#[ignore = "needs Chromium: use tests/run"]
async fn charts_update_during_a_sale_and_report_disconnection() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await;
    client.create_sale(1000, json!({"name": "Enamel mug"})).await;
    let browser = sign_in(&deployment, &deployment.settings["ADMIN_KEY"], false).await;
    deployment.wait_for_rows("SELECT count(*) FROM sales", &["1"]).await;
    browser.page.goto(&format!("http://{}/#/sales/mug", client.get_address())).await.unwrap();
    for (batch, (buyers, available)) in
        [(40, 960), (260, 700), (330, 370), (190, 180), (90, 90), (30, 60)].into_iter().enumerate()
    {
        run_concurrently(buyers, 20, async |buyer| {
            let order =
                client.place_order(&format!("buyer-{batch}-{buyer}")).await.expect_status(201);
            if buyer % 3 > 0 {
                client.pay_order(&order, &format!("payment-{batch}-{buyer}")).await;
            }
        })
        .await;
        browser.wait_for_text(&format!("available {available}")).await;
    }
    let points = browser
        .run_script("return document.querySelector('polyline.rate').getAttribute('points')")
        .await;
    assert!(points.as_str().unwrap().split(' ').any(|point| point.ends_with(",0")), "{points}");
    browser.click_button("Refresh").await;
    browser.wait_for_text("buyer-0-").await;
    browser.run_script("scrollTo(0, 0); document.activeElement.blur()").await;
    browser.save_screenshot("console").await;
    browser.run_script("Object.assign(document.querySelector('[name=from]'), {value: '2099-01-01T00:00'}).onchange()").await;
    browser.wait_for_text("nothing from this time on").await;
    deployment.kill_server();
    browser.wait_for_text("Not live").await;
}

#[tokio::test]
#[ignore = "needs Chromium and Node: use tests/run"]
async fn example_shop_retries_through_an_outage_and_ships_once() {
    let mut deployment = Deployment::new_embedded();
    let port = find_stable_port();
    let key = make_unique_name();
    let url = format!("http://127.0.0.1:{port}");
    let secret = key.repeat(2);
    deployment.set_variable("LISTEN", &format!("127.0.0.1:{}", find_stable_port())).write_config(&format!(
        "[tenants.example]\nkeys = [{{ secret = '{key}', role = 'manage' }}]\njwt_secret = '{secret}'
         cors_origins = ['{url}']\nwebhooks = [{{ url = '{url}/webhook', secret = '{WEBHOOK_SECRET}' }}]"
    ));
    let client = deployment.start_server().await.with_credential(&key);
    let mut node = deployment.make_command("node");
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/example-shop/server.mjs"));
    node.envs([
        ("SHOP_KEY", &*key),
        ("JWT_SECRET", &secret),
        ("WEBHOOK_SECRET", WEBHOOK_SECRET),
        ("PORT", &port.to_string()),
    ]);
    let mut server =
        Process::spawn(node.env("SECKILL_URL", format!("http://{}", client.get_address())));
    server.wait_for_line("the shop is at").await;

    client.create_sale(1, json!({"public": true, "starts_at": "2099-01-01T00:00:00Z"})).await;
    let browser = Browser::open(&url, false).await;
    browser.wait_for_text("Opens in").await;
    client.patch_sale(json!({"starts_at": (jiff::Timestamp::now() + jiff::SignedDuration::from_secs(2)).to_string()})).await.expect_status(200);
    // The browser may cache the old response for 1 s.
    wait_until(async || {
        browser.page.refresh().await.unwrap();
        browser.wait_for_text("Mug").await;
        let text = browser.run_script("return document.body.innerText").await.to_string();
        let is_updated = ["Opens in 2 s", "Opens in 1 s", "On sale now"]
            .iter()
            .any(|label| text.contains(label));
        is_updated.then_some(()).ok_or(text)
    })
    .await;
    browser.wait_for_text("On sale now").await;
    deployment.kill_server();
    browser.click_button("Buy").await;
    browser.wait_for_text("Still trying").await;
    deployment.start_server().await;
    browser.wait_for_text("is reserved").await;
    browser.page.refresh().await.unwrap();
    browser.click_button("Buy").await;
    browser.click_button("Pay").await;
    browser.wait_for_text("Paid. Thank you!").await;
    assert_eq!(client.get_units().await, [0, 0, 1]);

    let unsigned_client = TestClient::new("none");
    unsigned_client.set_addresses([format!("127.0.0.1:{port}")]);
    unsigned_client
        .send_post("/webhook", json!({"type": "order.paid", "data": {"order_no": "FORGED"}}))
        .await
        .expect_status(401);
    server.wait_for_line("shipping").await;
    assert_eq!(server.read_stdout().matches("shipping").count(), 1);
}
