//! A mock master on 127.0.0.1 that gives recorded replies.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::Value as Json;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::fixture::{DEADLINE, repository};

pub const GET_IP: &str = "/admin/getIp";
pub const CLUSTER: &str = "/admin/getCluster";
pub const DATA_NODE: &str = "/dataNode/get?addr=127.0.0.1:17310";
pub const META_NODE: &str = "/metaNode/get?addr=127.0.0.1:17210";

/// A status and a body.
pub type Reply = (StatusCode, String);

/// The body keeps the recording's order of keys and has no spaces between them, as Go writes it.
pub fn recorded(name: &str) -> Reply {
    let text =
        std::fs::read_to_string(repository(&format!("e2e/stand-in/replies/{name}.json"))).unwrap();
    let recording: Json = serde_json::from_str(&text).unwrap();
    let compact = text
        .lines()
        .map(|line| line.trim().replacen("\": ", "\":", 1))
        .collect::<String>();
    let body = compact
        .split_once("\"body\":")
        .unwrap()
        .1
        .strip_suffix('}')
        .unwrap();
    let status =
        StatusCode::from_u16(recording["status"].as_u64().unwrap().try_into().unwrap()).unwrap();
    (status, recording["body"].as_str().unwrap_or(body).into())
}

pub fn edited(name: &str, from: &str, to: &str) -> Reply {
    let (status, body) = recorded(name);
    assert!(body.contains(from), "{name} has no {from}");
    (status, body.replace(from, to))
}

pub struct Master {
    pub port: u16,
    /// The `User-Agent` of each request so far.
    pub askers: watch::Sender<Vec<String>>,
    requests: Arc<Mutex<Vec<String>>>,
    replies: Arc<Mutex<BTreeMap<&'static str, Reply>>>,
    _server: AbortOnDropHandle<()>,
}

impl Master {
    /// It knows both nodes: the datanode with partitions 1 to 3, and the metanode with 1 and 3.
    pub async fn start() -> Self {
        let replies = [
            (GET_IP, "getIp"),
            (DATA_NODE, "dataNode"),
            (META_NODE, "metaNode"),
            (CLUSTER, "getCluster"),
        ];
        let replies = Arc::new(Mutex::new(BTreeMap::from(
            replies.map(|(route, name)| (route, recorded(name))),
        )));
        let askers = watch::Sender::new(Vec::new());
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let (served, noted, asked) = (replies.clone(), askers.clone(), requests.clone());
        let router = axum::Router::new().fallback(async move |uri: Uri, headers: HeaderMap| {
            let asker = headers
                .get("user-agent")
                .map_or("", |agent| agent.to_str().unwrap());
            asked.lock().unwrap().push(uri.to_string());
            noted.send_modify(|askers| askers.push(asker.into()));
            served
                .lock()
                .unwrap()
                .get(uri.to_string().as_str())
                .cloned()
                .ok_or(StatusCode::NOT_FOUND)
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let server = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self {
            port,
            askers,
            requests,
            replies,
            _server: AbortOnDropHandle::new(server),
        }
    }

    pub fn answer(&self, route: &'static str, reply: Reply) {
        self.replies.lock().unwrap().insert(route, reply);
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    pub async fn wait_for_requests(&self, count: usize) {
        let mut askers = self.askers.subscribe();
        let asked = tokio::time::timeout(DEADLINE, askers.wait_for(|askers| askers.len() >= count));
        asked.await.expect("the guard stopped asking").unwrap();
    }
}
