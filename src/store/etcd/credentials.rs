//! Certificates and the password. They are read afresh for each use, so that they can be replaced at any time.

use tokio_rustls::rustls::ClientConfig;

use super::fault::Fault;
use super::wire::Authenticate;
use crate::files;
use crate::store::EtcdLocation;

const PASSWORD_VARIABLE: &str = "ADM_ETCD_PASSWORD";

/// `None` if the location names no user.
pub fn login(location: &EtcdLocation) -> Result<Option<Authenticate>, Fault> {
    let Some(user) = location.user.clone() else {
        return Ok(None);
    };
    let password = match &location.password_file {
        Some(path) => {
            let text = files::read_small(path)
                .map_err(|cause| Fault::Refused(format!("the `password-file` {}: {cause}", path.display())))?;
            text.trim_end_matches(['\r', '\n']).into()
        }
        None => std::env::var(PASSWORD_VARIABLE).map_err(|_| {
            Fault::Refused(format!(
                "{user} has no password; give the option `password-file`, or set {PASSWORD_VARIABLE}"
            ))
        })?,
    };
    Ok(Some(Authenticate { user, password }))
}

/// `None` for plain traffic.
pub fn tls(location: &EtcdLocation) -> Result<Option<ClientConfig>, Fault> {
    if !location.tls {
        return Ok(None);
    }
    let config = crate::tls::client(
        location.ca.as_deref(),
        location.cert.as_deref().zip(location.key.as_deref()),
    );
    let mut config = config.map_err(|cause| Fault::Refused(format!("{cause:#}")))?;
    config.alpn_protocols = vec![b"h2".into()];
    Ok(Some(config))
}
