//! A real Prometheus on loopback.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command};

use serde_json::Value;
use tempfile::TempDir;

pub struct Prometheus {
    process: Child,
    url: String,
    folder: TempDir,
}

impl Prometheus {
    /// `rules` is put beside the config, under its own name.
    pub fn start(config: &str, rules: &Path) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("prometheus.yml"), config).unwrap();
        fs::copy(rules, folder.path().join(rules.file_name().unwrap())).unwrap();
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let process = Command::new("prometheus")
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
            .arg(format!("--web.listen-address={address}"))
            .current_dir(folder.path())
            .stderr(File::create(folder.path().join("log")).unwrap())
            .spawn()
            .expect("starting Prometheus");
        Self {
            process,
            url: format!("http://{address}"),
            folder,
        }
    }

    /// The value of an expression that gives one series. The error has all that it gave, and the log.
    pub fn value(&self, expression: &str) -> Result<f64, String> {
        let mut promtool = Command::new("promtool");
        let output = promtool
            .args(["query", "instant", "-o", "json", &self.url, expression])
            .output()
            .unwrap();
        let series: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let value = series[0]["value"][1]
            .as_str()
            .filter(|_| series[1].is_null())
            .and_then(|text| text.parse().ok());
        value.ok_or_else(|| {
            format!(
                "{series}\n{}",
                fs::read_to_string(self.folder.path().join("log")).unwrap()
            )
        })
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
