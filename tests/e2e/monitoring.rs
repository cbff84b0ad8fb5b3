//! The alert rules and the dashboard in `config`, checked against a running Prometheus.

use std::{fs, path::Path, process::Command};

use crate::support::*;

fn get_config_path(name: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("config").join(name).to_str().unwrap().into()
}

async fn run_shell(script: &str) -> String {
    Process::spawn(
        Command::new("sh").args(["-ec", script]).current_dir(get_config_path("prometheus")),
    )
    .wait_for_exit()
    .await
    .expect_success()
}

#[tokio::test]
#[ignore = "needs Kafka, MySQL and Prometheus: use tests/run"]
async fn alert_rules_pass_their_tests_and_every_query_returns_a_series() {
    run_shell("promtool check config prometheus.yml; promtool test rules alerts.test.yml").await;

    let mut first = Deployment::new_on_services();
    let receiver = MockReceiver::new_started().await;
    first
        .set_variable("RECONCILE_SECONDS", "1")
        .write_config(&format!("tenants.default.webhooks = [{}]", receiver.format_webhook("")));
    let mut cluster = TestCluster::from_first_node(first, 2);
    let targets = [(); 2].map(|()| format!("127.0.0.1:{}", find_stable_port()));
    for (node, target) in cluster.nodes.iter_mut().zip(&targets) {
        node.set_variable("METRICS_LISTEN", target);
    }
    cluster.start_nodes().await;
    let directory = cluster.nodes[0].directory.path();
    let address = format!("127.0.0.1:{}", find_stable_port());
    let settings = fs::read_to_string(get_config_path("prometheus/prometheus.yml")).unwrap();
    let settings =
        settings.replace("15s", "1s").replace(r#"["seckill:9100"]"#, &format!("{targets:?}"));
    fs::write(
        directory.join("prometheus.yml"),
        settings.replace("alerts.yml", &get_config_path("prometheus/alerts.yml")),
    )
    .unwrap();
    let mut prometheus = cluster.nodes[0].make_command("prometheus");
    prometheus.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        "--web.listen-address",
        &address,
    ]);
    let _prometheus = Process::spawn(&mut prometheus);
    let prometheus_client = TestClient::new("none");
    prometheus_client.set_addresses([address]);
    let load = BackgroundLoad::start(&cluster.balancer).await;
    cluster.nodes[0].client.execute_batch("orders", &[make_order_request("missing", "ana")]).await;

    let dashboard: Value = serde_json::from_str(
        &fs::read_to_string(get_config_path("grafana/dashboard.json")).unwrap(),
    )
    .unwrap();
    let panel_targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    let rules = fs::read_to_string(get_config_path("prometheus/alerts.yml")).unwrap();
    let rule_queries = rules
        .split(|character: char| !character.is_alphanumeric() && character != '_')
        .filter(|word| word.starts_with("seckill_"));
    let rule_queries = rule_queries.map(|name| format!(r#"{{__name__=~"{name}(_count)?"}}"#));
    for query in
        panel_targets.map(|target| target["expr"].as_str().unwrap().to_owned()).chain(rule_queries)
    {
        let path =
            format!("/api/v1/query?{}", serde_urlencoded::to_string([("query", &query)]).unwrap());
        wait_until(async || {
            let response = prometheus_client.send_get(&path).await;
            let sample = response.json["data"]["result"][0]["value"][1].as_str();
            let has_value = sample.is_some_and(|value| value != "NaN");
            has_value.then_some(()).ok_or_else(|| format!("{query}: {}", response.text))
        })
        .await;
    }
    run_shell(&format!("curl -sf http://{}/metrics | promtool check metrics", targets[0])).await;
    drop(load);
    cluster.nodes.remove(0).remove_resources().await;
}
