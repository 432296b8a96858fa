//! Real etcd clusters on loopback. They need no root.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use crate::command::{Run, command};
use crate::eventually;
pub use crate::route::Route;

const STARTS_WITHIN: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Security {
    #[default]
    None,
    /// The user `adm`, whose password is in the file `password`, may use the keys under `/adm/`.
    Password,
    /// TLS under the file `ca.pem`. The same user is known by `adm.pem` and `adm.key`; `stranger.pem` and
    /// `stranger.key` are signed by nobody.
    Certificates,
}

/// Its members are killed when it is dropped.
pub struct Etcd {
    members: Vec<Member>,
    security: Security,
    ip: Ipv4Addr,
    dir: TempDir,
}

struct Member {
    client: SocketAddr,
    peer: SocketAddr,
    process: Option<Child>,
}

impl Etcd {
    pub fn start(members: usize) -> Self {
        Self::start_secured(members, Security::None)
    }

    pub fn start_secured(members: usize, security: Security) -> Self {
        // On an address of its own, nobody takes a port before its member binds it.
        let [b, c, d, ..] = RandomState::new().hash_one(()).to_le_bytes();
        let ip = Ipv4Addr::new(127, b.clamp(1, 254), c, d);
        let reserve = || TcpListener::bind((ip, 0)).expect("binding a port");
        let ports: Vec<_> = (0..members).map(|_| [reserve(), reserve()]).collect();
        let members = ports
            .into_iter()
            .map(|pair| pair.map(|port| port.local_addr().expect("bound")));
        let members = members
            .map(|[client, peer]| Member {
                client,
                peer,
                process: None,
            })
            .collect();
        let mut etcd = Self {
            members,
            security,
            ip,
            dir: TempDir::new().expect("a temporary directory"),
        };
        if security == Security::Certificates {
            etcd.make_certificates();
        }
        (0..etcd.members.len()).for_each(|member| etcd.spawn(member));
        etcd.wait_until_it_answers();
        if security != Security::None {
            etcd.enable_authentication();
        }
        etcd
    }

    /// For `--store`, with the prefix `/adm`. `options` are such as `lease=4s`, or empty.
    pub fn location(&self, options: &str) -> String {
        self.location_at(&self.addresses(), options)
    }

    pub fn location_through(&self, route: &Route, options: &str) -> String {
        self.location_at(&route.addresses(), options)
    }

    pub fn route(&self) -> Route {
        Route::to(self.addresses().into_iter())
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.members.iter().map(|member| member.client).collect()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn kill(&mut self, member: usize) {
        if let Some(mut process) = self.members[member].process.take() {
            process.kill().ok();
            process.wait().ok();
        }
    }

    /// With the data that it had.
    pub fn restart(&mut self, member: usize) {
        self.kill(member);
        self.spawn(member);
        self.wait_until_it_answers();
    }

    /// The member that leads etcd's own raft. All must be running.
    pub fn leading_member(&self) -> usize {
        eventually("etcd has a leader", STARTS_WITHIN, || {
            let text = self.try_ctl(&["endpoint", "status", "-w", "json"])?;
            let statuses: Vec<Value> =
                serde_json::from_str(&text).map_err(|cause| cause.to_string())?;
            let leads = |member: &Value| {
                member["Status"]["leader"] == member["Status"]["header"]["member_id"]
            };
            statuses.iter().position(leads).ok_or(text)
        })
    }

    pub fn keys(&self) -> Vec<String> {
        self.ctl(&["get", "--prefix", "--keys-only", "/"])
            .split_whitespace()
            .map(String::from)
            .collect()
    }

    /// Runs `etcdctl` as etcd's root.
    #[track_caller]
    pub fn ctl(&self, args: &[&str]) -> String {
        self.etcdctl(args).run()
    }

    pub fn try_ctl(&self, args: &[&str]) -> Result<String, String> {
        self.etcdctl(args).try_run()
    }

    fn etcdctl(&self, args: &[&str]) -> Command {
        let running = self
            .members
            .iter()
            .filter(|member| member.process.is_some());
        let endpoints = joined(running.map(|member| self.url(member.client)));
        let mut etcdctl = self.program(
            "etcdctl",
            &["--endpoints", &endpoints, "--command-timeout=20s"],
        );
        etcdctl.arg("--dial-timeout=20s").args(args);
        match self.security {
            Security::Password if self.file("password").exists() => etcdctl.arg("--user=root:root"),
            Security::Certificates => {
                etcdctl.args(["--cacert=ca.pem", "--cert=root.pem", "--key=root.key"])
            }
            _ => &mut etcdctl,
        };
        etcdctl
    }

    /// No setting or proxy from the environment may send it elsewhere.
    fn program(&self, name: &str, args: &[&str]) -> Command {
        let mut program = command(name, args);
        program
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .current_dir(self.dir.path());
        program
    }

    fn url(&self, address: SocketAddr) -> String {
        format!(
            "{}://{address}",
            if self.security == Security::Certificates {
                "https"
            } else {
                "http"
            }
        )
    }

    fn location_at(&self, addresses: &[SocketAddr], options: &str) -> String {
        let members = joined(addresses.iter().map(SocketAddr::to_string));
        let dir = self.dir.path().display();
        let location = match self.security {
            Security::None => format!("etcd://{members}/adm?{options}"),
            Security::Password => {
                format!("etcd://adm@{members}/adm?password-file={dir}/password&{options}")
            }
            Security::Certificates => {
                format!(
                    "etcds://{members}/adm?ca={dir}/ca.pem&cert={dir}/adm.pem&key={dir}/adm.key&{options}"
                )
            }
        };
        location.trim_end_matches(['?', '&']).into()
    }

    fn spawn(&mut self, index: usize) {
        let peers = joined(
            self.members
                .iter()
                .enumerate()
                .map(|(at, member)| format!("m{at}=http://{}", member.peer)),
        );
        let (name, member) = (format!("m{index}"), &self.members[index]);
        let (client, peer) = (self.url(member.client), format!("http://{}", member.peer));
        let mut etcd = self.program(
            "etcd",
            &[
                "--name",
                &name,
                "--data-dir",
                &name,
                "--initial-cluster",
                &peers,
            ],
        );
        etcd.args([
            "--listen-client-urls",
            &client,
            "--advertise-client-urls",
            &client,
        ]);
        etcd.args([
            "--listen-peer-urls",
            &peer,
            "--initial-advertise-peer-urls",
            &peer,
        ]);
        // A busy disk must not cause elections.
        etcd.args([
            "--unsafe-no-fsync",
            "--bcrypt-cost=4",
            "--enable-grpc-gateway=false",
        ]);
        if self.security == Security::Certificates {
            etcd.args([
                "--cert-file=server.pem",
                "--key-file=server.key",
                "--trusted-ca-file=ca.pem",
            ]);
            etcd.arg("--client-cert-auth");
        }
        let log = File::options()
            .append(true)
            .create(true)
            .open(self.file("log"))
            .expect("opening etcd's log");
        let process = etcd
            .stdout(log.try_clone().expect("sharing etcd's log"))
            .stderr(log)
            .spawn();
        self.members[index].process =
            Some(process.expect("these tests need `etcd`, from Debian's etcd-server"));
    }

    fn wait_until_it_answers(&self) {
        let log = || fs::read_to_string(self.file("log")).unwrap_or_default();
        // etcdctl waits a second or more before it dials again.
        for member in self
            .members
            .iter()
            .filter(|member| member.process.is_some())
        {
            eventually("etcd listens", STARTS_WITHIN, || {
                std::net::TcpStream::connect(member.client).map_err(|_| log())
            });
        }
        eventually("etcd answers", STARTS_WITHIN, || {
            self.try_ctl(&["get", "/"])
                .map_err(|failure| failure + &log())
        });
    }

    fn make_certificates(&self) {
        let make = |name: &str, more: &str| {
            let line = format!(
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
            );
            self.program("openssl", &line.split_whitespace().collect::<Vec<_>>())
                .run();
        };
        let leaf = "-addext basicConstraints=CA:FALSE";
        make("ca", "");
        make("stranger", leaf);
        make(
            "server",
            &format!(
                "{leaf} -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:{}",
                self.ip
            ),
        );
        ["root", "adm"]
            .into_iter()
            .for_each(|user| make(user, &format!("{leaf} -CA ca.pem -CAkey ca.key")));
    }

    fn enable_authentication(&self) {
        for line in [
            "user add root:root",
            "user add adm:opensesame",
            "role add adm",
            "role grant-permission adm --prefix readwrite /adm/",
            "user grant-role adm adm",
            "auth enable",
        ] {
            self.ctl(&line.split(' ').collect::<Vec<_>>());
        }
        fs::write(self.file("password"), "opensesame\n").expect("writing the password");
    }
}

impl Drop for Etcd {
    fn drop(&mut self) {
        (0..self.members.len()).for_each(|member| self.kill(member));
    }
}

fn joined(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(",")
}
