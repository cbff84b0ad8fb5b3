//! A child process that is killed on drop, with its output captured in files.

use std::{
    fs,
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::{text::assert_contains, wait::wait_until};

pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub struct ProcessOutput {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap());
        let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self { child, stdout, stderr }
    }

    pub fn get_id(&self) -> u32 {
        self.child.id()
    }

    pub fn read_stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into()
    }

    pub fn read_stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into()
    }

    pub fn send_signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Returns the first complete line of stdout or stderr that contains `substring`.
    pub async fn wait_for_line(&mut self, substring: &str) -> String {
        wait_until(async || {
            let has_exited = self.child.try_wait().unwrap().is_some();
            let output = self.read_stdout() + &self.read_stderr();
            let line = output
                .split_inclusive('\n')
                .find(|line| line.contains(substring) && line.ends_with('\n'));
            assert!(
                line.is_some() || !has_exited,
                "the process exited without printing {substring:?}"
            );
            line.map(|line| line.trim_end().to_owned()).ok_or(substring)
        })
        .await
    }

    pub async fn wait_for_exit(mut self) -> ProcessOutput {
        let status = wait_until(async || {
            self.child.try_wait().unwrap().ok_or("the process is still running")
        })
        .await;
        ProcessOutput {
            code: status.code(),
            stdout: self.read_stdout(),
            stderr: self.read_stderr(),
        }
    }
}

/// Sends SIGKILL. If the test is panicking, prints the last 40 lines of output.
impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            let output = self.read_stdout() + &self.read_stderr();
            let lines: Vec<&str> = output.lines().collect();
            eprintln!(
                "--- process {}:\n{}",
                self.get_id(),
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        }
    }
}

impl ProcessOutput {
    /// Asserts exit code 0, and returns stdout.
    #[track_caller]
    pub fn expect_success(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn expect_failure(self, cause: &str) -> String {
        assert!(matches!(self.code, Some(1 | 2)), "{self:?}");
        assert_contains(&self.stderr, cause);
        self.stderr
    }
}
