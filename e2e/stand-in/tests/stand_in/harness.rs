//! Starts stand-ins and talks to them.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

pub static SERVER: LazyLock<PathBuf> = LazyLock::new(|| adm_rig::build_stand_in("cfs-server"));
pub static CLIENT: LazyLock<PathBuf> = LazyLock::new(|| adm_rig::build_stand_in("cfs-client"));
/// The MD5 of `team_a`.
pub const AUTH_KEY: &str = "58b34af70d4cbfc9eab19e16edf20d1a";
pub const CREATE_VOLUME: &str = "/admin/createVol?name=vol1&owner=team_a&capacity=10&zoneName=z1";

#[track_caller]
pub fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Status and body over HTTP/1.0. Status 0 means that nothing answered.
pub fn request(addr: &str, head: &str, body: &str) -> (u16, String) {
    let exchange = || {
        let mut stream = TcpStream::connect(addr).ok()?;
        stream
            .set_read_timeout(Some(Duration::from_secs(30)))
            .ok()?;
        let length = body.len();
        write!(stream, "{head}\r\nContent-Length: {length}\r\n\r\n{body}").ok()?;
        let mut response = String::new();
        stream.read_to_string(&mut response).ok()?;
        let (head, body) = response.split_once("\r\n\r\n")?;
        Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
    };
    exchange().unwrap_or_default()
}

pub fn get(addr: &str, target: &str) -> (u16, String) {
    request(addr, &format!("GET {target} HTTP/1.0"), "")
}

/// The reply's `data`; null for any failure.
pub fn data(addr: &str, target: &str) -> Value {
    let reply = serde_json::from_str::<Value>(&get(addr, target).1);
    reply.unwrap_or_default()["data"].take()
}

/// Status and body of a request that curl signs with the keys in `user`, a reply of `/user/info`.
pub fn s3(gateway: &Process, user: &Value, method: &str, path: &str, body: &str) -> (u16, String) {
    let keys = ["access_key", "secret_key"]
        .map(|key| user[key].as_str().unwrap())
        .join(":");
    let output = Command::new("curl")
        .args([
            "--disable",
            "--silent",
            "--noproxy",
            "*",
            "--max-time",
            "30",
            "--write-out",
            "%{http_code}",
        ])
        .args([
            "--aws-sigv4",
            "aws:amz:demo:s3",
            "--user",
            &keys,
            "--request",
            method,
            "--data-raw",
            body,
        ])
        .arg(format!("http://{}{path}", gateway.addr()))
        .output();
    let mut text = String::from_utf8(output.unwrap().stdout).unwrap();
    (text.split_off(text.len() - 3).parse().unwrap(), text)
}

/// One server with its own directory, which is also its working directory. Killed when dropped.
pub struct Process {
    pub config: Value,
    version: &'static str,
    child: Option<Child>,
    dir: TempDir,
}

impl Process {
    fn new(role: &str, ip: String, mut config: Value) -> Self {
        config["role"] = json!(role);
        config["localIP"] = json!(ip);
        config["bindIp"] = json!(true);
        config["logDir"] = json!("log");
        // Not in /tmp, which may be too small for a writable datanode.
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fs::create_dir(dir.path().join("disk")).unwrap();
        Self {
            config,
            version: "v3.5.3",
            child: None,
            dir,
        }
    }

    pub fn with(mut self, key: &str, value: Value) -> Self {
        self.config[key] = value;
        self
    }

    pub fn of_version(mut self, version: &'static str) -> Self {
        self.version = version;
        self
    }

    pub fn started(mut self) -> Self {
        self.restart();
        self
    }

    /// Adds the server's arguments to `command`, which is the server or ends by running it.
    pub fn prepare(&self, mut command: Command) -> Command {
        fs::write(self.path("config.json"), self.config.to_string()).unwrap();
        command.args(["-f", "-c", "config.json"]);
        command
            .current_dir(&self.dir)
            .env("STAND_IN_VERSION", self.version);
        command
    }

    pub fn restart(&mut self) {
        self.kill();
        let program = if self.config["role"] == "client" {
            &*CLIENT
        } else {
            &*SERVER
        };
        self.child = Some(self.prepare(Command::new(program)).spawn().unwrap());
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.child.as_ref().unwrap()), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.as_mut().unwrap().try_wait().unwrap().is_none()
    }

    pub fn exit_code(&mut self) -> i32 {
        wait_for("the process to exit", || !self.is_running());
        self.child.take().unwrap().wait().unwrap().code().unwrap()
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().join(relative)
    }

    /// The sorted names in one of its directories.
    pub fn list(&self, dir: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(dir)).unwrap().flatten();
        let names = entries.map(|entry| entry.file_name().into_string().unwrap());
        let mut names: Vec<_> = names.collect();
        names.sort();
        names
    }

    /// The log whose name ends so; empty while there is none.
    pub fn log(&self, ending: &str) -> String {
        let modules = fs::read_dir(self.path("log")).into_iter().flatten();
        let files = modules.flat_map(|module| fs::read_dir(module.unwrap().path()).unwrap());
        let files = files.map(|file| file.unwrap().path());
        let chosen = files.filter(|path| path.to_string_lossy().ends_with(ending));
        chosen
            .map(|path| fs::read_to_string(path).unwrap())
            .collect()
    }

    pub fn addr(&self) -> String {
        self.endpoint("listen")
    }

    pub fn prof(&self) -> String {
        self.endpoint("prof")
    }

    fn endpoint(&self, port_key: &str) -> String {
        let text = |key: &str| self.config[key].as_str().unwrap();
        format!("{}:{}", text("localIP"), text(port_key))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A /24 on loopback that no other test uses, and configs for servers in it.
///
/// Its ports are not the conventional ones, which a real cluster may hold on all interfaces.
pub struct Site {
    claim: TcpListener,
    /// How many masters the next config lists.
    pub masters: u8,
}

impl Site {
    pub fn new(masters: u8) -> Self {
        let claim = TcpListener::bind("127.0.0.1:0").unwrap();
        Self { claim, masters }
    }

    pub fn ip(&self, host: u8) -> String {
        let [high, low] = self.claim.local_addr().unwrap().port().to_be_bytes();
        format!("127.{high}.{low}.{host}")
    }

    fn master_addrs(&self) -> Vec<String> {
        let addr = |host| format!("{}:27010", self.ip(host));
        (1..=self.masters).map(addr).collect()
    }

    pub fn master(&self, host: u8) -> Process {
        let peers = (1..).zip(self.master_addrs());
        let peers: Vec<_> = peers.map(|(id, addr)| format!("{id}:{addr}")).collect();
        let config = json!({
            "clusterName": "demo", "id": host.to_string(), "ip": self.ip(host), "listen": "27010",
            "peers": peers.join(","), "walDir": "wal", "storeDir": "store",
            "heartbeatPort": 27030, "replicaPort": 27040,
        });
        Process::new("master", self.ip(host), config)
    }

    pub fn metanode(&self, host: u8) -> Process {
        let config = json!({
            "listen": "27210", "prof": "27220", "raftHeartbeatPort": "27230",
            "raftReplicaPort": "27240", "metadataDir": "meta", "raftDir": "raft",
            "totalMem": "2147483648", "zoneName": "z1", "masterAddr": self.master_addrs(),
        });
        Process::new("metanode", self.ip(host), config)
    }

    pub fn datanode(&self, host: u8) -> Process {
        let config = json!({
            "listen": "27310", "prof": "27320", "raftHeartbeat": "27330", "raftReplica": "27340",
            "raftDir": "raft", "disks": ["disk:0"], "mediaType": 1, "zoneName": "z1",
            "masterAddr": self.master_addrs(),
        });
        Process::new("datanode", self.ip(host), config)
    }

    /// It binds every interface, so it needs a port that is free on all of them.
    pub fn gateway(&self) -> Process {
        let free = TcpListener::bind("0.0.0.0:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let config = json!({"listen": free.port().to_string(), "masterAddr": self.master_addrs()});
        Process::new("objectnode", self.ip(1), config)
    }

    /// Of `vol1`, at `mnt` in its directory.
    pub fn client(&self) -> Process {
        let masters = self.master_addrs().join(",");
        let config = json!({"mountPoint": "mnt", "volName": "vol1", "owner": "team_a", "masterAddr": masters});
        Process::new("client", self.ip(1), config)
    }
}

pub struct Cluster {
    pub masters: Vec<Process>,
    pub metanodes: Vec<Process>,
    pub datanodes: Vec<Process>,
    pub site: Site,
}

impl Cluster {
    /// Three writable nodes of each kind, and no volume.
    pub fn start(masters: u8) -> Self {
        let site = Site::new(masters);
        let cluster = Self {
            masters: (1..=masters).map(|n| site.master(n).started()).collect(),
            metanodes: (1..=3).map(|n| site.metanode(n).started()).collect(),
            datanodes: (1..=3).map(|n| site.datanode(n).started()).collect(),
            site,
        };
        cluster.wait_until_writable();
        cluster
    }

    pub fn wait_until_writable(&self) {
        wait_for("six writable nodes", || self.writable_nodes() == 6);
    }

    pub fn writable_nodes(&self) -> usize {
        let (_, body) = get(&self.masters[0].addr(), "/admin/getCluster");
        body.matches(r#""IsWritable":true"#).count()
    }

    /// Through the first master.
    pub fn ask(&self, target: &str) -> Value {
        data(&self.masters[0].addr(), target)
    }

    /// The reply's `code`, through the first master; `u64::MAX` if there is none.
    pub fn code(&self, target: &str) -> u64 {
        let reply = serde_json::from_str::<Value>(&get(&self.masters[0].addr(), target).1);
        reply.unwrap_or_default()["code"]
            .as_u64()
            .unwrap_or(u64::MAX)
    }

    /// The whole reply, through the first master.
    pub fn post(&self, path: &str, body: Value) -> Value {
        let (_, reply) = request(
            &self.masters[0].addr(),
            &format!("POST {path} HTTP/1.0"),
            &body.to_string(),
        );
        serde_json::from_str(&reply).unwrap()
    }

    pub fn user(&self, id: &str) -> Value {
        self.ask(&format!("/user/info?user={id}"))
    }

    /// Returns once the masters would place partitions on it.
    pub fn spare(&self, node: Process) -> Process {
        let route = if node.config["role"] == "metanode" {
            "metaNode"
        } else {
            "dataNode"
        };
        let node = node.started();
        wait_for("a spare node", || {
            self.ask(&format!("/{route}/get?addr={}", node.addr()))["IsWriteAble"] == true
        });
        node
    }

    pub fn create_volume(&self) {
        let (_, body) = get(&self.masters[0].addr(), CREATE_VOLUME);
        assert!(body.starts_with(r#"{"code":0,"#), "{body}");
        wait_for("writable partitions", || {
            let meta = self.ask("/metaPartition/diagnose");
            self.ask("/admin/getVol?name=vol1")["RwDpCnt"] == 3
                && meta["LackReplicaMetaPartitionIDs"] == json!([])
        });
    }

    /// Returns once it listens. It has loaded no user and no volume.
    pub fn gateway(&self) -> Process {
        let gateway = self.site.gateway().started();
        wait_for("the gateway", || {
            request(&gateway.addr(), "OPTIONS / HTTP/1.0", "").0 == 405
        });
        gateway
    }

    /// The hosts of each data partition that clients are told to write to.
    pub fn writable_partitions(&self) -> Vec<Vec<String>> {
        let view = self.ask("/client/partitions?name=vol1");
        let writable = view["DataPartitions"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|one| one["Status"] == 2);
        writable
            .map(|one| serde_json::from_value(one["Hosts"].clone()).unwrap())
            .collect()
    }

    pub fn set_read_only(&self, node: &Process, read_only: bool) {
        assert_eq!(
            self.code(&format!(
                "/admin/setNodeRdOnly?addr={}&nodeType=2&rdOnly={read_only}",
                node.addr()
            )),
            0
        );
    }

    /// Makes the master at `index` the leader.
    pub fn lead_from(&self, index: usize) {
        let addr = self.masters[index].addr();
        wait_for("the lead to move", || {
            get(&addr, "/master/changeleader");
            data(&addr, "/admin/getCluster")["LeaderAddr"] == addr
        });
    }
}
