//! One deployment under test: its settings, its server and its database.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use rustix::process::Signal;
use sqlx::{AssertSqlSafe, Connection, MySqlConnection, Row, SqliteConnection};
use tempfile::TempDir;

use super::{
    client::TestClient,
    process::{Process, ProcessOutput},
    services::{KafkaAdmin, find_stable_port, get_kafka_brokers, get_mysql_url, make_unique_name},
    wait::wait_until_equal,
};

pub struct Deployment {
    pub server: Option<Process>,
    /// The environment variables of each command, without the `SECKILL_` prefix.
    pub settings: BTreeMap<&'static str, String>,
    /// Other environment variables; `None` removes one.
    pub environment: BTreeMap<&'static str, Option<String>>,
    pub client: TestClient,
    pub directory: Arc<TempDir>,
    /// The network namespace that its commands run in.
    pub namespace: Option<String>,
}

impl Deployment {
    pub fn new_embedded() -> Self {
        let key = make_unique_name();
        let client = TestClient::new(&key);
        let mut deployment = Self {
            server: None,
            settings: BTreeMap::new(),
            environment: BTreeMap::new(),
            client,
            directory: TempDir::new().unwrap().into(),
            namespace: None,
        };
        deployment
            .set_variable("ADMIN_KEY", &key)
            .set_variable("JWT_SECRET", &make_unique_name().repeat(2));
        deployment.set_variable("LISTEN", "127.0.0.1:0").use_new_data_dir();
        deployment
    }

    pub fn new_on_services() -> Self {
        let mut deployment = Self::new_embedded();
        let name = make_unique_name();

        deployment
            .set_variable("KAFKA", &get_kafka_brokers())
            .set_variable("TOPIC", &name)
            .set_variable("DATABASE", &Self::make_database_url(&name));
        // As in production, a restarted node keeps its address.
        deployment.set_variable("LISTEN", &format!("127.0.0.1:{}", find_stable_port()));
        deployment
    }

    pub fn make_database_url(name: &str) -> String {
        let mut database = url::Url::parse(&get_mysql_url()).unwrap();
        database.set_path(name);
        database.into()
    }

    /// Returns a node with the same settings and secrets, and its own port and data directory.
    pub fn make_second_node(&self) -> Self {
        let client = TestClient::new(&self.settings["ADMIN_KEY"]);
        let mut node = Self {
            server: None,
            settings: self.settings.clone(),
            environment: BTreeMap::new(),
            client,
            directory: Arc::clone(&self.directory),
            namespace: None,
        };
        node.set_variable("LISTEN", &format!("127.0.0.1:{}", find_stable_port()))
            .use_new_data_dir();
        node
    }

    pub fn set_variable(&mut self, name: &'static str, value: &str) -> &mut Self {
        self.settings.insert(name, value.into());
        self
    }

    pub fn unset_variable(&mut self, name: &'static str) -> &mut Self {
        self.settings.remove(name);
        self
    }

    /// Writes `toml` to the configuration file that every command reads.
    pub fn write_config(&mut self, toml: &str) -> &mut Self {
        std::fs::write(self.directory.path().join("seckill.toml"), toml).unwrap();
        self.set_variable("CONFIG", "seckill.toml")
    }

    pub fn use_new_data_dir(&mut self) {
        let path = self.directory.path().join(make_unique_name());
        self.set_variable("DATA_DIR", path.to_str().unwrap());
    }

    pub fn get_data_path(&self, name: &str) -> PathBuf {
        [&self.settings["DATA_DIR"], name].iter().collect()
    }

    pub fn is_on_kafka(&self) -> bool {
        self.settings.contains_key("KAFKA")
    }

    /// Builds a command for `program` with `settings` and no inherited `SECKILL_` variable.
    pub fn make_command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for (name, _) in env::vars().filter(|(name, _)| name.starts_with("SECKILL_")) {
            command.env_remove(name);
        }
        command.envs(self.settings.iter().map(|(name, value)| (format!("SECKILL_{name}"), value)));
        for (name, value) in &self.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        // Differs from UTC and from the test MySQL's zone, to expose time zone bugs.
        command.env("TZ", "NPT-5:45").current_dir(self.directory.path());
        command
    }

    /// `SECKILL_TEST_BINARY` names another build to test, such as a release.
    pub fn spawn_command(&self, arguments: &[&str]) -> Process {
        let binary =
            env::var("SECKILL_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_seckill").into());
        match &self.namespace {
            Some(name) => Process::spawn(
                self.make_command("ip").args(["netns", "exec", name, &binary]).args(arguments),
            ),
            None => Process::spawn(self.make_command(&binary).args(arguments)),
        }
    }

    pub async fn run_command(&self, arguments: &[&str]) -> ProcessOutput {
        self.spawn_command(arguments).wait_for_exit().await
    }

    pub async fn sign_token(&self, buyer: &str) -> String {
        self.run_command(&["token", "--user", buyer]).await.expect_success().trim().into()
    }

    /// Points the client at `server` once it listens, which is before it is ready.
    pub async fn attach_server(&mut self, server: Process) -> TestClient {
        let line = self.server.insert(server).wait_for_line("listening for the API").await;
        let address = line.split("address").nth(1).unwrap().trim_start_matches(['=', '"', ':']);
        self.client.set_addresses(address.split(['"', ' ']).next().map(String::from));
        self.client.clone()
    }

    /// Runs `script`, in which `$0` is the binary, as root in new mount and PID namespaces.
    pub fn spawn_in_mount_namespace(&self, script: &str) -> Process {
        let mut unshare = self.make_command("unshare");
        unshare.args(["--map-root-user", "--mount", "--pid", "--kill-child", "sh", "-c", script]);
        Process::spawn(unshare.arg(env!("CARGO_BIN_EXE_seckill")))
    }

    pub async fn run_shell(&self, script: &str) -> String {
        Process::spawn(self.make_command("sh").args(["-ec", script]))
            .wait_for_exit()
            .await
            .expect_success()
    }

    /// Writes `key.pem` and a self-signed `cert.pem` for 127.0.0.1 into `directory`.
    pub async fn create_certificate(&self, directory: &Path) {
        self.run_shell(&format!(
            "cd {} && openssl req -x509 -newkey rsa:2048 -nodes -days 2 -keyout key.pem -out cert.pem \
             -subj /CN=server -addext subjectAltName=IP:127.0.0.1",
            directory.display()
        ))
        .await;
    }

    pub async fn start_server(&mut self) -> TestClient {
        let client = self.attach_server(self.spawn_command(&["serve"])).await;
        self.get_server().wait_for_line("seckill is ready").await;
        client
    }

    pub fn get_server(&mut self) -> &mut Process {
        self.server.as_mut().expect("the server was started")
    }

    pub fn kill_server(&mut self) {
        self.client.set_addresses(None);
        self.server = None;
    }

    pub async fn kill_and_restart(&mut self) {
        self.kill_server();
        self.start_server().await;
    }

    pub async fn stop_server(&mut self) -> ProcessOutput {
        self.get_server().send_signal(Signal::TERM);
        self.wait_for_exit().await
    }

    pub async fn wait_for_exit(&mut self) -> ProcessOutput {
        let output = self.server.take().unwrap().wait_for_exit().await;
        self.client.set_addresses(None);
        output
    }

    /// Returns one string per row, with the columns joined by `|`.
    pub async fn try_query_sql(&self, sql: &str) -> Result<Vec<String>, sqlx::Error> {
        macro_rules! fetch {
            ($connection:expr) => {{
                let mut connection = $connection.await?;
                let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut connection).await;
                connection.close().await?;
                let format_column = |row, index| {
                    Row::get_unchecked::<Option<String>, _>(row, index).unwrap_or("NULL".into())
                };
                Ok(rows?
                    .iter()
                    .map(|row| {
                        (0..row.len())
                            .map(|index| format_column(row, index))
                            .collect::<Vec<_>>()
                            .join("|")
                    })
                    .collect())
            }};
        }
        match self.settings.get("DATABASE") {
            Some(url) => fetch!(MySqlConnection::connect(url)),
            None => fetch!(SqliteConnection::connect(
                self.get_data_path("orders.sqlite").to_str().unwrap()
            )),
        }
    }

    pub async fn query_sql(&self, sql: &str) -> Vec<String> {
        self.try_query_sql(sql).await.unwrap()
    }

    pub async fn wait_for_rows<T: AsRef<str>>(&self, sql: &str, expected: &[T]) {
        let expected: Vec<&str> = expected.iter().map(AsRef::as_ref).collect();
        wait_until_equal(expected, async || {
            self.try_query_sql(sql).await.unwrap_or_else(|error| vec![error.to_string()])
        })
        .await;
    }

    pub async fn drop_database(&self) {
        match self.settings.get("DATABASE") {
            Some(url) => {
                let name = url::Url::parse(url).unwrap().path()[1..].to_owned();
                self.try_query_sql(&format!("DROP DATABASE {name}")).await.ok();
            }
            None => {
                for name in ["orders.sqlite", "orders.sqlite-wal", "orders.sqlite-shm"] {
                    std::fs::remove_file(self.get_data_path(name)).ok();
                }
            }
        }
    }

    /// Deletes this deployment's database and topics from the shared services.
    pub async fn remove_resources(mut self) {
        self.kill_server();
        self.drop_database().await;
        let admin = KafkaAdmin::connect_to(&self.settings["KAFKA"]);
        for suffix in ["", ".leases", ".outbox"] {
            admin.delete_topic(&format!("{}{suffix}", self.settings["TOPIC"])).await;
        }
    }
}
