//! Streams through a command on the host, for where sshd does not forward or the user lacks the rights.

use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::sudo::Privilege;
use super::{Channel, Connection, Error};

const CONNECTED: &str = "adm:connected";
const PING: &[u8] = b"HEAD /_ping HTTP/1.1\r\nHost: docker\r\n\r\n";
/// For a greeting, with whatever the login shell prints before it, and for a complaint.
const TEXT_LIMIT: usize = 16 * 1024;

/// The inner error is what the command said when it gave up.
pub type Relayed = Result<Result<Channel, String>, Error>;

pub async fn docker(connection: &Connection, socket: &str, privilege: &Privilege) -> Relayed {
    let host = format!("unix://{socket}");
    let words = privilege.command(&["docker", "--host", &host, "system", "dial-stdio"]);
    let mut channel = connection.start(&words).await?;
    // Only an answer shows that it got through. If it has gone already, its complaint tells why.
    let _ = channel.write_all(PING).await;
    after_greeting(channel, b"\r\n\r\n").await
}

pub async fn tcp(connection: &Connection, address: SocketAddr) -> Relayed {
    let (ip, port) = (address.ip().to_string(), address.port().to_string());
    let channel = connection
        .start(&[
            "sh",
            "-c",
            include_str!("relay.sh"),
            "sh",
            &ip,
            &port,
            CONNECTED,
        ])
        .await?;
    after_greeting(channel, format!("{CONNECTED}\n").as_bytes()).await
}

async fn after_greeting(mut channel: Channel, ending: &[u8]) -> Relayed {
    let mut greeting = Vec::new();
    while !greeting.ends_with(ending) {
        match channel.read_u8().await {
            Ok(_) if greeting.len() == TEXT_LIMIT => {
                return Ok(Err("it printed something unexpected".into()));
            }
            Ok(byte) => greeting.push(byte),
            Err(_) => return complaint(channel).await.map(Err),
        }
    }
    Ok(Ok(channel))
}

async fn complaint(channel: Channel) -> Result<String, Error> {
    let mut text = Vec::new();
    // A stream in memory cannot fail.
    let _ = channel
        .stderr
        .take(TEXT_LIMIT as u64)
        .read_to_end(&mut text)
        .await;
    channel
        .failure
        .get()
        .cloned()
        .map_or_else(|| Ok(super::command::last_line(&text)), Err)
}
