//! Starts the processes under test and reads their CPU and memory usage.

use std::{
    env, fs,
    net::TcpListener,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const ADMIN_KEY: &str = "benchmark-admin-key";
pub const JWT_SECRET: &str = "a-secret-for-benchmarks-and-nothing-else";
pub const UNLIMITED_STOCK: u64 = 1_000_000_000;

pub fn generate_unique_name() -> String {
    format!("bench_{:08x}", rand::random::<u32>())
}

/// Uses the target directory, because the system's temporary directory may be a tmpfs, where fsync
/// costs nothing.
pub fn create_temporary_directory() -> Result<TempDir> {
    Ok(TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?)
}

pub fn read_environment_variable(name: &str) -> Result<String> {
    env::var(name).with_context(|| format!("{name} is not set; use benches/run"))
}

pub fn build_mysql_url(database: &str) -> Result<url::Url> {
    let mut url = url::Url::parse(&read_environment_variable("SECKILL_TEST_MYSQL")?)?;
    url.set_path(database);
    // TLS on loopback would only add CPU time.
    url.set_query(Some("ssl-mode=disabled"));
    Ok(url)
}

pub fn find_free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

pub async fn wait_until(mut condition: impl AsyncFnMut() -> bool) -> Result<()> {
    let started_at = Instant::now();
    while !condition().await {
        ensure!(
            started_at.elapsed() < Duration::from_secs(600),
            "the condition was still false after 600 s"
        );
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}

pub fn compute_median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub struct Process(Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        Ok(Self(command.stdout(Stdio::null()).spawn().with_context(|| format!("{command:?}"))?))
    }

    pub fn get_pid(&self) -> u32 {
        self.0.id()
    }

    pub fn wait_for_success(mut self) -> Result<()> {
        ensure!(self.0.wait()?.success(), "the child process exited with an error");
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// The data directory and optional Kafka topic that hold one log.
pub struct Deployment {
    pub directory: TempDir,
    pub topic: Option<String>,
}

impl Deployment {
    pub fn new(is_on_kafka: bool) -> Result<Self> {
        Ok(Self {
            directory: create_temporary_directory()?,
            topic: is_on_kafka.then(generate_unique_name),
        })
    }

    pub fn spawn_seckill(&self, arguments: &[&str]) -> Result<Process> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_seckill"));
        command
            .args(arguments)
            .args(["--log-level", "error", "--data-dir"])
            .arg(self.directory.path());
        if let Some(topic) = &self.topic {
            command.args([
                "--kafka",
                &read_environment_variable("SECKILL_TEST_KAFKA")?,
                "--topic",
                topic,
            ]);
        }
        Process::spawn(
            command.env("SECKILL_ADMIN_KEY", ADMIN_KEY).env("SECKILL_JWT_SECRET", JWT_SECRET),
        )
    }

    pub async fn start_server(&self, flags: &[&str]) -> Result<Server> {
        let port = find_free_port()?;
        let process = self.spawn_seckill(
            &[&["serve", "--listen", &format!("127.0.0.1:{port}")], flags].concat(),
        )?;
        let broker_pid = self
            .topic
            .as_ref()
            .map(|_| anyhow::Ok(read_environment_variable("SECKILL_BENCH_KAFKA_PID")?.parse()?));
        Server::wait_until_ready(port, process, broker_pid.transpose()?).await
    }
}

pub struct Server {
    pub port: u16,
    process: Process,
    /// The Kafka broker or Redis server whose CPU time is added to that of `process`.
    store_pid: Option<u32>,
    http: reqwest::Client,
}

impl Server {
    pub async fn wait_until_ready(
        port: u16,
        process: Process,
        store_pid: Option<u32>,
    ) -> Result<Self> {
        let server =
            Self { port, process, store_pid, http: reqwest::Client::builder().no_proxy().build()? };
        wait_until(async || server.fetch_text("GET", "/readyz", json!({})).await.is_ok()).await?;
        Ok(server)
    }

    async fn fetch_text(&self, method: &str, path: &str, body: Value) -> Result<String> {
        let request =
            self.http.request(method.parse()?, format!("http://127.0.0.1:{}{path}", self.port));
        let request = if method == "POST" {
            request.header("Seckill-User", generate_unique_name())
        } else {
            request
        };
        Ok(request
            .bearer_auth(ADMIN_KEY)
            .json(&body)
            .send()
            .await?
            .error_for_status()?
            .text()
            .await?)
    }

    pub async fn send_request(&self, method: &str, path: &str, body: Value) -> Result<Value> {
        Ok(serde_json::from_str(&self.fetch_text(method, path, body).await?)?)
    }

    pub async fn fetch_metric(&self, name: &str) -> Result<f64> {
        let metrics_text = self.fetch_text("GET", "/metrics", json!({})).await?;
        let values = metrics_text
            .lines()
            .filter(|line| line.starts_with(name))
            .filter_map(|line| line.rsplit(' ').next()?.parse().ok());
        values.reduce(f64::max).with_context(|| format!("metric {name} is missing"))
    }

    /// Returns the new sale's URL path.
    pub async fn create_sale(&self, stock: u64, product: Value) -> Result<String> {
        let path = format!("/v1/sales/{}", generate_unique_name());
        let sale = json!({"name": "Mug", "price": "9.90", "currency": "CNY", "stock": stock, "product": product});
        self.send_request("PUT", &path, sale).await.map(|_| path)
    }

    pub async fn fetch_available_units(&self, sale: &str) -> Result<u64> {
        self.send_request("GET", sale, json!({})).await?["stock"]["available"]
            .as_u64()
            .context("the response has no stock.available")
    }

    pub fn read_cpu_seconds(&self) -> Result<f64> {
        let read_ticks = |pid: u32| -> Result<f64> {
            let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
            let user_and_system =
                stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2);
            user_and_system.map(|ticks| Ok(ticks.parse::<f64>()?)).sum()
        };
        Ok(self
            .store_pid
            .into_iter()
            .chain([self.process.get_pid()])
            .map(read_ticks)
            .sum::<Result<f64>>()?
            / 100.0)
    }

    pub fn read_resident_bytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.get_pid()))?;
        let kibibytes =
            status.split("VmRSS:").nth(1).and_then(|rest| rest.split_whitespace().next());
        Ok(kibibytes.context("the process status has no VmRSS")?.parse::<f64>()? * 1024.0)
    }
}
