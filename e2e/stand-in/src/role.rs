//! What `cfs-server` asks of each role.

use crate::http::{Request, Response};

/// A role that has finished starting.
pub(crate) trait Server: Send + Sync {
    /// Answers on the prof port.
    fn local_api(&self, _request: &Request) -> Response {
        Response::not_found()
    }

    /// Returns when the process may exit.
    fn shut_down(&self) {}
}
