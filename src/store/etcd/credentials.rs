//! Certificates and the password. They are read afresh for each use, so that they can be replaced at any time.

use std::fmt::Display;
use std::path::Path;

use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::fault::Fault;
use super::wire::Authenticate;
use crate::store::EtcdLocation;

const PASSWORD_VARIABLE: &str = "ADM_ETCD_PASSWORD";

fn bad_file(option: &str, path: &Path, cause: impl Display) -> Fault {
    Fault::Refused(format!("the `{option}` {}: {cause}", path.display()))
}

/// `None` if the location names no user.
pub fn login(location: &EtcdLocation) -> Result<Option<Authenticate>, Fault> {
    let Some(user) = location.user.clone() else { return Ok(None) };
    let password = match &location.password_file {
        Some(path) => {
            let text = std::fs::read_to_string(path).map_err(|cause| bad_file("password-file", path, cause))?;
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

fn certificates(option: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, Fault> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(bad_file(option, path, "it holds no certificate in PEM form")),
        read => read.map_err(|cause| bad_file(option, path, cause)),
    }
}

/// `None` for plain traffic.
pub fn tls(location: &EtcdLocation) -> Result<Option<ClientConfig>, Fault> {
    if !location.tls {
        return Ok(None);
    }
    let mut roots = RootCertStore::empty();
    if let Some(path) = &location.ca {
        for certificate in certificates("ca", path)? {
            roots.add(certificate).map_err(|cause| bad_file("ca", path, cause))?;
        }
    } else {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is the easier provider to build")]
    let builder = ClientConfig::builder_with_provider(tokio_rustls::rustls::crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()
        .map_err(|cause| Fault::Refused(cause.to_string()))?
        .with_root_certificates(roots);
    let mut config = match (&location.cert, &location.key) {
        (Some(cert), Some(path)) => {
            let key = PrivateKeyDer::from_pem_file(path).map_err(|cause| bad_file("key", path, cause))?;
            let config = builder.with_client_auth_cert(certificates("cert", cert)?, key);
            config.map_err(|cause| bad_file("cert", cert, format!("it cannot be used with the `key`: {cause}")))?
        }
        _ => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"h2".into()];
    Ok(Some(config))
}
