//! Uses a cluster as its users would, with none of adm's code.

use std::net::SocketAddr;
use std::process::Command;

use serde_json::Value;

use crate::command::{Run, command};

const OWNER: &str = "rig";

/// The `data` of a reply from a master, or from a node's prof port.
/// Any HTTP status or CubeFS code but success is an error that quotes the reply.
pub fn get(master: SocketAddr, path: &str) -> Result<Value, String> {
    data_of(&mut curl(master, path), path)
}

/// As [`get`], with a JSON body.
pub fn post(master: SocketAddr, path: &str, body: &Value) -> Result<Value, String> {
    let mut request = curl(master, path);
    data_of(
        request.args([
            "--header",
            "Content-Type: application/json",
            "--data-raw",
            &body.to_string(),
        ]),
        path,
    )
}

/// Whether a request failed before any of it was sent.
pub fn could_not_connect(failure: &str) -> bool {
    // curl's code 28 is also that of a reply that never came, which it calls "Operation timed out".
    [
        "curl: (7) ",
        "curl: (28) Failed to connect",
        "curl: (28) Connection time",
    ]
    .iter()
    .any(|sign| failure.contains(sign))
}

fn data_of(request: &mut Command, path: &str) -> Result<Value, String> {
    let body = request.try_run()?;
    let mut reply: Value =
        serde_json::from_str(&body).map_err(|error| format!("{path}: {error}: {body}"))?;
    match reply["code"].as_u64() {
        Some(0 | 200) => Ok(reply["data"].take()),
        _ => Err(format!("{path}: {body}")),
    }
}

/// A volume, reached through an S3 gateway with one user's keys.
#[derive(Clone, Debug)]
pub struct Bucket {
    gateway: SocketAddr,
    region: String,
    name: String,
    credentials: String,
}

impl Bucket {
    /// Makes a volume of three replicas, unless it exists, so a failed call can be repeated. The keys are its owner's.
    pub fn create(
        master: SocketAddr,
        gateway: SocketAddr,
        cluster: &str,
        zone: &str,
        name: &str,
    ) -> Result<Bucket, String> {
        if get(master, &format!("/admin/getVol?name={name}")).is_err() {
            let query = format!("name={name}&owner={OWNER}&capacity=10&zoneName={zone}");
            get(master, &format!("/admin/createVol?{query}"))?;
        }
        let owner = get(master, &format!("/user/info?user={OWNER}"))?;
        let key = |field: &str| owner[field].as_str().ok_or(format!("no {field}: {owner}"));
        Ok(Bucket::with_keys(
            gateway,
            cluster,
            name,
            key("access_key")?,
            key("secret_key")?,
        ))
    }

    /// Asks nobody whether the volume or the keys exist.
    pub fn with_keys(
        gateway: SocketAddr,
        region: &str,
        name: &str,
        access_key: &str,
        secret_key: &str,
    ) -> Bucket {
        let credentials = format!("{access_key}:{secret_key}");
        Bucket {
            gateway,
            region: region.to_owned(),
            name: name.to_owned(),
            credentials,
        }
    }

    /// `key` goes into the URL as it is, here and in [`Bucket::get`].
    pub fn put(&self, key: &str, bytes: &[u8]) -> Result<(), String> {
        let file = tempfile::NamedTempFile::new().expect("creating a temporary file");
        std::fs::write(&file, bytes).expect("writing a temporary file");
        let mut upload = self.signed_request(key);
        upload.arg("--upload-file").arg(file.path());
        upload.try_bytes().map(drop)
    }

    pub fn get(&self, key: &str) -> Result<Vec<u8>, String> {
        self.signed_request(key).try_bytes()
    }

    fn signed_request(&self, key: &str) -> Command {
        let mut request = curl(self.gateway, &format!("/{}/{key}", self.name));
        request
            .args(["--aws-sigv4", &format!("aws:amz:{}:s3", self.region)])
            .args(["--user", &self.credentials])
            .args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
        request
    }
}

fn curl(server: SocketAddr, path: &str) -> Command {
    let mut curl = command("curl", &["--disable", "--silent", "--show-error"]);
    curl.args(["--fail-with-body", "--globoff", "--noproxy", "*"])
        .args(["--connect-timeout", "3", "--max-time", "60"])
        .arg(format!("http://{server}{path}"));
    curl
}
