//! What went wrong in a call to etcd, sorted by what can be done about it.

use tonic::{Code, Status};

use crate::http::root_cause;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The request may have taken effect, or may yet.
    #[error("{0}")]
    Away(String),
    /// TLS failed with one member. Another may do better.
    #[error("{0}")]
    Untrusted(String),
    #[error("{0}")]
    Refused(String),
    #[error("it did not accept its own token")]
    StaleToken,
    #[error(
        "it needs a user: write `USER@` before the members, or give a client certificate with a common name"
    )]
    NoUser,
    #[error("authentication is not enabled")]
    OpenToAll,
    #[error("the revision that was being read has been compacted")]
    Compacted,
    #[error("the lease exists already")]
    LeaseExists,
    #[error("the lease has run out")]
    LeaseGone,
}

impl Fault {
    pub fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::Away(_)
                | Self::Untrusted(_)
                | Self::StaleToken
                | Self::Compacted
                | Self::LeaseGone
        )
    }
}

/// etcd's own client also tells errors apart by their text, in `api/v3rpc/rpctypes/error.go`.
impl From<Status> for Fault {
    fn from(status: Status) -> Self {
        let message = status.message().trim_start_matches("etcdserver: ");
        match (status.code(), message) {
            (Code::Unauthenticated, _) => Self::StaleToken,
            (_, "revision of auth store is old" | "auth: revision in header is old") => {
                Self::StaleToken
            }
            (_, "user name is empty") => Self::NoUser,
            (_, "authentication is not enabled") => Self::OpenToAll,
            (_, "mvcc: required revision has been compacted") => Self::Compacted,
            (_, "lease already exists") => Self::LeaseExists,
            (_, "requested lease not found") => Self::LeaseGone,
            (_, "mvcc: database space exceeded") => Self::Refused(
                "it is full; run `etcdctl compact`, `etcdctl defrag` and `etcdctl alarm disarm`"
                    .into(),
            ),
            (Code::PermissionDenied, _) => Self::Refused(
                "permission denied; the user needs a role with `readwrite` on the prefix".into(),
            ),
            (Code::InvalidArgument, _) => Self::Refused(message.into()),
            _ if std::error::Error::source(&status).is_some() => Self::Away(root_cause(&status)),
            _ => Self::Away(message.into()),
        }
    }
}
