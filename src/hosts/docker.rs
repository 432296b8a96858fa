//! bollard over a host's link.

use bollard::errors::Error as DockerError;
use bollard::{API_DEFAULT_VERSION, BollardRequest, Docker};

use super::Error;
use super::link::Link;
use crate::http;

/// bollard's own deadline is out of the way: each call has one that fits it.
const NO_DEADLINE_SECONDS: u64 = 24 * 3600;

pub async fn connect(link: &Link) -> Result<Docker, Error> {
    let link = link.clone();
    let client = http::client(move |_| {
        let link = link.clone();
        async move { Ok(link.open_docker().await?) }
    });
    let transport = move |request: BollardRequest| {
        let response = client.request(request);
        async move { Ok(response.await?) }
    };
    let docker = Docker::connect_with_custom_transport(
        transport,
        Some("http://docker"),
        NO_DEADLINE_SECONDS,
        API_DEFAULT_VERSION,
    )?;
    Ok(docker.negotiate_version().await?)
}

impl From<DockerError> for Error {
    fn from(error: DockerError) -> Self {
        let said = |status, message| Self::Docker { status, message };
        match error {
            DockerError::DockerResponseServerError {
                status_code,
                message,
            } => said(Some(status_code), message),
            DockerError::DockerStreamError { error } => said(None, error),
            DockerError::HyperLegacyError { err } => {
                match http::causes(&err).find_map(|cause| cause.downcast_ref()) {
                    Some(Self::Ssh(cause)) => Self::Ssh(cause.clone()),
                    Some(Self::Socket { socket, cause }) => Self::Socket {
                        socket: socket.clone(),
                        cause: cause.clone(),
                    },
                    _ => Self::Io(std::io::Error::other(format!(
                        "contact with Docker was lost: {}",
                        http::root_cause(&err)
                    ))),
                }
            }
            other => said(None, other.to_string()),
        }
    }
}

/// Turns "no such container" and "no such image" into `None`.
pub fn if_present<T>(result: Result<T, DockerError>) -> Result<Option<T>, Error> {
    match result.map_err(Error::from) {
        Err(Error::Docker {
            status: Some(404), ..
        }) => Ok(None),
        other => other.map(Some),
    }
}
