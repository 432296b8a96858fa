//! An admin call's latency, idle and while the user API is saturated. The baseline is as light a call to the user API.

use std::error::Error;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, UnixStream};
use tokio::time::sleep;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const SAMPLES: usize = 1000;
const HOSTS: usize = 30;
/// Together they take every connection that the TCP listener allows.
const FLOODERS: (u8, usize) = (8, 32);

/// Nothing listens on port 1, so the operator keeps trying its hosts.
fn manifests() -> String {
    let hosts: Vec<_> = (1..=HOSTS)
        .map(|number| {
            format!("{{host: h{number}, hostname: 127.0.1.{number}, ip: 198.51.100.{number}}}")
        })
        .collect();
    let specs = [
        (
            "Zone",
            format!(
                "{{ssh: {{port: 1}}, nodesets: [{{name: a, hosts: [{}]}}]}}",
                hosts.join(", ")
            ),
        ),
        ("Master", "{deploy: [{hosts: [h1, h2, h3]}]}".into()),
        ("MetaNode", "{deploy: [{selector: {}}]}".into()),
        (
            "DataNode",
            "{disks: [{path: /data}], deploy: [{selector: {}}]}".into(),
        ),
    ];
    specs
        .map(|(kind, spec)| {
            format!("---\napiVersion: cubefs.adm/v1\nkind: {kind}\nmetadata: {{name: a}}\nspec: {spec}\n")
        })
        .concat()
}

/// Gives whether it succeeded.
async fn call(
    stream: &mut BufReader<impl AsyncRead + AsyncWrite + Unpin>,
    request: &str,
) -> Result<bool> {
    stream
        .write_all(format!("{request}\r\n\r\n").as_bytes())
        .await?;
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if stream.read_line(&mut head).await? == 0 {
            return Err("the connection was closed".into());
        }
    }
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "))
        .ok_or("no length")?;
    stream.read_exact(&mut vec![0; length.parse()?]).await?;
    Ok(head.starts_with("HTTP/1.1 200"))
}

/// Each call makes its own connection, as a command does. Gives the median and the 99th percentile.
async fn measure(socket: &Path, request: &str, samples: usize) -> Result<String> {
    let mut times = Vec::new();
    for _ in 0..samples {
        let began = Instant::now();
        if !call(
            &mut BufReader::new(UnixStream::connect(socket).await?),
            request,
        )
        .await?
        {
            return Err(format!("`{request}` was refused").into());
        }
        times.push(began.elapsed());
        sleep(Duration::from_millis(6)).await;
    }
    times.sort();
    Ok(format!(
        "p50 {:>9.2?}  p99 {:>9.2?}",
        times[samples / 2],
        times[samples * 99 / 100]
    ))
}

async fn measure_all(state: &Path, condition: &str) -> Result<()> {
    for (socket, request, samples) in [
        ("admin.sock", "GET /v1/admin/ha-state", SAMPLES),
        ("admin.sock", "POST /v1/admin/refresh-service-acl", SAMPLES),
        ("adm.sock", "GET /v1/whoami", SAMPLES / 5),
    ] {
        let times = measure(&state.join(socket), &format!("{request} HTTP/1.1"), samples).await?;
        println!("{condition:<9}  {request:<34}  {times}");
    }
    Ok(())
}

async fn flood(
    from: Ipv4Addr,
    server: SocketAddr,
    request: String,
    served: Arc<AtomicU64>,
) -> Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((from, 0).into())?;
    let mut stream = BufReader::new(socket.connect(server).await?);
    loop {
        served.fetch_add(call(&mut stream, &request).await?.into(), Relaxed);
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let temp = tempfile::tempdir()?;
    let state = temp.path().join("state");
    let server = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    fs::create_dir(temp.path().join("manifests"))?;
    fs::write(temp.path().join("manifests/all.yaml"), manifests())?;
    fs::write(temp.path().join("policy.yaml"), "services: {read: '*'}")?;
    let adm = |line: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_adm"));
        command
            .args(line.split(' '))
            .current_dir(&temp)
            .env("ADM_STATE", &state)
            .env("HOME", temp.path())
            .stderr(Stdio::null());
        command
    };
    let serve = adm(&format!(
        "serve -f manifests --policy policy.yaml --listen {server}"
    ));
    let _operator = tokio::process::Command::from(serve)
        .kill_on_drop(true)
        .spawn()?;
    sleep(Duration::from_secs(3)).await;
    let token = String::from_utf8(adm("admin token create reader").output()?.stdout)?;
    measure_all(&state, "idle").await?;

    let flooders = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    let (served, mut floods) = (Arc::new(AtomicU64::new(0)), Vec::new());
    for peer in (1..=FLOODERS.0).map(|number| Ipv4Addr::new(127, 0, 2, number)) {
        for route in ["status", "ledger", "instances", "events"]
            .into_iter()
            .cycle()
            .take(FLOODERS.1)
        {
            let request = format!(
                "GET /v1/{route} HTTP/1.1\r\nAuthorization: Bearer {}",
                token.trim()
            );
            floods.push(flooders.spawn(flood(peer, server, request, served.clone())));
        }
    }
    let began = Instant::now();
    let measured = measure_all(&state, "saturated").await;
    let rate = served.load(Relaxed) as f64 / began.elapsed().as_secs_f64();
    let ended = floods.iter().filter(|it| it.is_finished()).count();
    println!(
        "The user API served {rate:.0} reads a second on {} connections.",
        floods.len() - ended
    );
    flooders.shutdown_background();
    measured
}
