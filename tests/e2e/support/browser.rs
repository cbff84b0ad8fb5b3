//! Headless Chromium, controlled through WebDriver.

use std::{fs, os::unix::process::CommandExt, path::Path, process::Command};

use fantoccini::{ClientBuilder, Locator};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use super::{
    process::Process,
    services::find_stable_port,
    wait::{wait_until, wait_until_equal},
};

pub struct Browser {
    pub page: fantoccini::Client,
    driver: Process,
    _profile: tempfile::TempDir,
}

impl Browser {
    /// Opens `url` in the time zone UTC+8. With `is_phone`, the viewport is 390 by 844 pixels.
    pub async fn open(url: &str, is_phone: bool) -> Self {
        let port = find_stable_port();
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("chromedriver");
        command
            .arg(format!("--port={port}"))
            .env("TZ", "Asia/Shanghai")
            .env("TMPDIR", profile.path());
        let mut driver = Process::spawn(command.process_group(0));
        driver.wait_for_line("started successfully").await;
        let arguments = "--headless --no-sandbox --disable-gpu --disable-dev-shm-usage --no-proxy-server \
                         --disable-background-networking --disable-component-update --window-size=1200,1000";
        let mut options = json!({"args": Vec::from_iter(arguments.split(' '))});
        if is_phone {
            options["mobileEmulation"] =
                json!({"deviceMetrics": {"width": 390, "height": 844, "pixelRatio": 1}});
        }
        let capabilities = [("goog:chromeOptions".into(), options)].into_iter().collect();
        let mut builder = ClientBuilder::native();
        let page = builder
            .capabilities(capabilities)
            .connect(&format!("http://127.0.0.1:{port}"))
            .await
            .unwrap();
        page.goto(url).await.unwrap();
        Self { page, driver, _profile: profile }
    }

    pub async fn run_script(&self, script: &str) -> Value {
        self.page.execute(script, Vec::new()).await.unwrap()
    }

    pub async fn wait_for_text(&self, substring: &str) {
        wait_until(async || {
            let text = self.run_script("return document.body.innerText").await;
            let is_present = text.as_str().is_some_and(|text| text.contains(substring));
            is_present.then_some(()).ok_or_else(|| format!("no {substring:?} in {text}"))
        })
        .await;
    }

    /// Clicks the last button or link with the text `label`, so an open dialog takes precedence.
    pub async fn click_button(&self, label: &str) {
        let path = format!(
            "(//*[self::button or self::a][normalize-space() = '{label}'][not(@disabled)])[last()]"
        );
        wait_until(async || self.page.find(Locator::XPath(&path)).await?.click().await).await;
    }

    /// Clicks the button `label`, and waits for the dialog to close.
    pub async fn confirm_dialog(&self, label: &str) {
        self.click_button(label).await;
        wait_until_equal(Value::Null, async || {
            self.run_script("return document.querySelector('dialog')?.innerText").await
        })
        .await;
    }

    pub async fn fill_form(&self, fields: &[(&str, &str)]) {
        for (name, text) in fields {
            let field =
                wait_until(async || self.page.find(Locator::Css(&format!("[name={name}]"))).await)
                    .await;
            field.clear().await.unwrap();
            field.send_keys(text).await.unwrap();
        }
    }

    /// Sends `keys` to the focused element.
    pub async fn type_keys(&self, keys: &str) {
        self.page.active_element().await.unwrap().send_keys(keys).await.unwrap();
    }

    /// Writes `target/tmp/{name}.png`.
    pub async fn save_screenshot(&self, name: &str) {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.png"));
        fs::write(path, self.page.screenshot().await.unwrap()).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        kill_process_group(Pid::from_raw(self.driver.get_id() as i32).unwrap(), Signal::KILL).ok();
    }
}
