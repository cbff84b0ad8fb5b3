//! Runs the examples of the README and the manual verbatim. A line with a trailing comment must
//! print that comment's text.

use std::{fs, path::Path};

use crate::support::*;

async fn run_example(deployment: &Deployment, script: &str) {
    let readme_example = read_code_block("README.md", "## Run a sale", "sh");
    let prelude = Vec::from_iter(readme_example.lines().take(2)).join("\n");
    let binary = Path::new(env!("CARGO_BIN_EXE_seckill"));
    let full_script = format!("{prelude}\n{script}")
        .replace("127.0.0.1:8080", &deployment.client.get_address())
        .replace("$PWD/target/release", binary.parent().unwrap().to_str().unwrap());
    let output = Process::spawn(deployment.make_command("sh").args(["-ec", &full_script]))
        .wait_for_exit()
        .await
        .expect_success();

    let mut lines = output.lines();
    let expected_lines: Vec<&str> =
        script.lines().filter_map(|line| Some(line.split_once("  # ")?.1)).collect();
    assert!(!expected_lines.is_empty());
    for expected in expected_lines {
        assert!(
            lines.any(|line| line.contains(expected)),
            "{expected} is missing or out of order in:\n{output}"
        );
    }
}

#[tokio::test]
#[ignore = "needs curl: use tests/run"]
async fn each_example_prints_its_documented_output() {
    let mut deployment = Deployment::new_embedded();
    let webhooks = read_code_block("docs/events.md", "", "toml")
        .replace(":3000", &format!(":{}", find_stable_port()));
    deployment.write_config(&(read_code_block("docs/tenants.md", "", "toml") + &webhooks));
    deployment
        .unset_variable("ADMIN_KEY")
        .unset_variable("JWT_SECRET")
        .unset_variable("DATA_DIR")
        .start_server()
        .await;
    deployment.unset_variable("CONFIG");
    for (page, section) in [
        ("README.md", "## Run a sale"),
        ("docs/tenants.md", "## Public and gated"),
        ("docs/draws.md", "# Prize draws"),
        ("docs/drops.md", "## A sneaker drop"),
        ("docs/campaigns.md", "## A campaign with three time slots"),
        ("docs/campaigns.md", "## A concert"),
        ("docs/batches.md", "## Example"),
    ] {
        run_example(&deployment, &read_code_block(page, section, "sh")).await;
    }
}

#[tokio::test]
async fn documented_csv_imports() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await;
    let key = deployment.settings["ADMIN_KEY"].clone();
    fs::write(
        deployment.directory.path().join("sales.csv"),
        read_code_block("docs/commands.md", "", "csv"),
    )
    .unwrap();
    deployment
        .set_variable("KEY", &key)
        .run_command(&[
            "import",
            "sales",
            "sales.csv",
            "--url",
            &format!("http://{}", client.get_address()),
        ])
        .await
        .expect_success();
    assert_eq!(
        client.send_get("/v1/sales/mug").await.expect_status(200)["product"]["sku"],
        "00417"
    );
}
