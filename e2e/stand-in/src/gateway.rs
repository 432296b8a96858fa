//! The objectnode: path-style PUT and GET. It wants a signature, but does not check it.
//!
//! An object lives in the data partition that its key hashes to, behind the time of its writing.
//! A write needs a majority of the replicas, and a read takes the newest copy that it finds.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};
use std::time::UNIX_EPOCH;

use serde::Deserialize;

use crate::config::Config;
use crate::http::{self, Request, Response};
use crate::master_client::{MasterClient, MasterError};
use crate::timing::{SLOW_CALL, WRITE_RETRY};
use crate::{Server, log, parallel, ports};

const TIMESTAMP_BYTES: usize = size_of::<u128>();
const WRITE_ATTEMPTS: usize = 5;

/// HTTP status, code and message.
struct S3Error(u16, &'static str, &'static str);

const INVALID_ACCESS_KEY: S3Error =
    S3Error(403, "InvalidAccessKeyId", "The access key Id you provided does not exist in our records.");
const ACCESS_DENIED: S3Error = S3Error(403, "AccessDenied", "Access Denied");
const NO_BUCKET: S3Error = S3Error(404, "NoSuchBucket", "The specified bucket does not exist.");
const NO_KEY: S3Error = S3Error(404, "NoSuchKey", "The specified key does not exist.");
const INTERNAL: S3Error = S3Error(500, "InternalError", "The object's partition is unavailable.");
const UNSUPPORTED: S3Error = S3Error(501, "NotImplemented", "The stand-in only puts and gets.");

#[derive(Clone, Deserialize)]
struct PartitionView {
    #[serde(rename = "PartitionID")]
    id: u64,
    #[serde(rename = "Hosts")]
    hosts: Vec<String>,
}

struct Gateway {
    masters: MasterClient,
    /// Keeps known volumes working while the masters have no leader.
    last_seen: Mutex<BTreeMap<String, Vec<PartitionView>>>,
}

impl Server for Gateway {}

pub fn start(config: &Config) -> Result<Arc<dyn Server>, String> {
    let port = config.quoted_number("listen")?.unwrap_or(80);
    let masters = MasterClient::new(config)?;
    (masters.get("/admin/getIp")).map_err(|error| error.to_string())?;
    let gateway = Arc::new(Gateway { masters, last_seen: Mutex::default() });
    match ports::listen(ports::ALL_INTERFACES, &port.to_string()) {
        Ok(listener) => {
            let gateway = gateway.clone();
            http::serve(listener, move |request| Some(gateway.respond(request)));
        }
        // Like the real one, it stays up and serves nothing.
        Err(error) => log::error(&format!("startMuxRestAPI: start http server fail: {error}")),
    }
    Ok(gateway)
}

impl Gateway {
    fn respond(&self, request: &Request) -> Response {
        let id = format!("{:032x}", fastrand::u128(..));
        let mut response = match self.handle(request) {
            Ok(content) => Response::new(200, "application/octet-stream", content),
            Err(S3Error(status, code, message)) => {
                let resource = request.path().replace('&', "&amp;").replace('<', "&lt;");
                let xml = format!(
                    "<?xml version=\"1.0\" encoding=\"UTF-8\"?><Error><Code>{code}</Code>\
                     <Message>{message}</Message><Resource>{resource}</Resource>\
                     <RequestId>{id}</RequestId></Error>"
                );
                Response::new(status, "application/xml", xml.into_bytes())
            }
        };
        response.headers.push(("Server", "CubeFS".to_owned()));
        response.headers.push(("X-Amz-Request-Id", id));
        response
    }

    fn handle(&self, request: &Request) -> Result<Vec<u8>, S3Error> {
        let path = request.path().trim_start_matches('/');
        let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
        match (bucket, request.has_authorization) {
            ("", false) => return Err(INVALID_ACCESS_KEY),
            ("", true) => return Err(UNSUPPORTED),
            _ => {}
        }
        let partitions = self.partitions_of(bucket)?;
        if !request.has_authorization {
            return Err(ACCESS_DENIED);
        }
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        let name = hasher.finish();
        let index = (name % partitions.len() as u64) as usize;
        let partition = &partitions[index];
        let target = format!("/object?partition={}&name={name}", partition.id);
        match request.method.as_str() {
            "PUT" if !key.is_empty() => {
                let mut outcome = put(&partition.hosts, &target, &request.body);
                // The partition may just have changed its members.
                for _ in 1..WRITE_ATTEMPTS {
                    if outcome.is_ok() {
                        break;
                    }
                    std::thread::sleep(WRITE_RETRY);
                    let partitions = self.partitions_of(bucket)?;
                    outcome = put(&partitions.get(index).ok_or(INTERNAL)?.hosts, &target, &request.body);
                }
                outcome
            }
            "GET" | "HEAD" if !key.is_empty() => get(&partition.hosts, &target),
            _ => Err(UNSUPPORTED),
        }
    }

    fn partitions_of(&self, volume: &str) -> Result<Vec<PartitionView>, S3Error> {
        let view = (self.masters).get(&format!("/client/partitions?name={volume}"));
        let mut last_seen = self.last_seen.lock().unwrap();
        match view {
            Ok(view) => {
                let partitions = Vec::deserialize(&view["DataPartitions"]).or(Err(INTERNAL))?;
                last_seen.insert(volume.to_owned(), partitions.clone());
                Ok(partitions)
            }
            Err(MasterError::Refused(_)) => Err(NO_BUCKET),
            Err(MasterError::Unavailable(_)) => last_seen.get(volume).cloned().ok_or(INTERNAL),
        }
    }
}

fn ask_replicas(hosts: &[String], method: &str, target: &str, body: &[u8]) -> Vec<Response> {
    let ask = |host: &String| http::send(host, method, target, body, SLOW_CALL);
    parallel::map(hosts, ask).into_iter().flatten().collect()
}

fn put(hosts: &[String], target: &str, content: &[u8]) -> Result<Vec<u8>, S3Error> {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let stamped = [&now.to_be_bytes(), content].concat();
    let replies = ask_replicas(hosts, "PUT", &format!("{target}&hosts={}", hosts.join(",")), &stamped);
    let copies = replies.iter().filter(|reply| reply.status == 200).count();
    (copies > hosts.len() / 2).then(Vec::new).ok_or(INTERNAL)
}

fn get(hosts: &[String], target: &str) -> Result<Vec<u8>, S3Error> {
    let replies = ask_replicas(hosts, "GET", target, &[]);
    let copies = replies.iter().filter(|reply| reply.status == 200);
    // The timestamp comes first and is big-endian, so the greatest copy is the newest.
    let newest = copies.map(|reply| &reply.body).max();
    match newest.and_then(|stamped| stamped.get(TIMESTAMP_BYTES..)) {
        Some(content) => Ok(content.to_vec()),
        None if replies.iter().any(|reply| reply.status == 404) => Err(NO_KEY),
        None => Err(INTERNAL),
    }
}
