//! Opens a gRPC channel to one member.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::{self, pki_types::ServerName};
use tonic::transport::{Channel, Endpoint};

use super::credentials;
use super::fault::Fault;
use crate::http::{Stream, causes, root_cause};
use crate::store::EtcdLocation;
use crate::store::location::Address;

/// etcd speaks first, but a proxy in front of it may not.
const GREETING_WITHIN: Duration = Duration::from_millis(400);

pub async fn dial(location: &Arc<EtcdLocation>, address: &Address) -> Result<Channel, Fault> {
    // The scheme is sent along, and etcd sees a client's certificate only if it is `https`.
    let url = format!(
        "{}://{address}",
        if location.tls { "https" } else { "http" }
    );
    let endpoint =
        Endpoint::from_shared(url).map_err(|cause| Fault::Refused(root_cause(&cause)))?;
    let (location, address) = (location.clone(), address.clone());
    let connector = tower::service_fn(move |_| connect(location.clone(), address.clone()));
    endpoint
        .connect_with_connector(connector)
        .await
        .map_err(|error| {
            let fault = causes(&error).find_map(|cause| cause.downcast_ref::<Fault>());
            fault
                .cloned()
                .unwrap_or_else(|| Fault::Away(root_cause(&error)))
        })
}

async fn connect(
    location: Arc<EtcdLocation>,
    Address { host, port }: Address,
) -> Result<Stream, Fault> {
    let tcp = TcpStream::connect((host.as_str(), port))
        .await
        .map_err(|cause| Fault::Away(cause.to_string()))?;
    tcp.set_nodelay(true).ok();
    let Some(config) = credentials::tls(&location)? else {
        return Ok(Stream::new(tcp));
    };
    let name = ServerName::try_from(host).map_err(|cause| Fault::Untrusted(cause.to_string()))?;
    let mut stream = BufReader::new(
        TlsConnector::from(Arc::new(config))
            .connect(name, tcp)
            .await
            .map_err(tls_fault)?,
    );
    // In TLS 1.3 a client's certificate is rejected after the handshake, and HTTP/2 would lose the reason.
    if let Ok(Err(error)) = tokio::time::timeout(GREETING_WITHIN, stream.fill_buf()).await {
        return Err(tls_fault(error));
    }
    Ok(Stream::new(stream))
}

fn tls_fault(error: io::Error) -> Fault {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(cause)) => Fault::Untrusted(format!(
            "its certificate is not trusted ({cause}); check `ca`"
        )),
        Some(rustls::Error::AlertReceived(alert)) => Fault::Untrusted(format!(
            "it rejects this client's certificate ({alert:?}); check `cert` and `key`"
        )),
        Some(cause) => Fault::Untrusted(format!("{cause}; does it speak TLS?")),
        None => Fault::Away(format!("{error}; does it speak TLS?")),
    }
}
