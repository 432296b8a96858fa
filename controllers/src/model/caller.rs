//! Who asks, and for which service.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::acl::Acl;
use crate::model::names::{GroupName, UserName};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Service {
    Read,
    Submit,
    Approve,
    Lease,
    Credentials,
    Logs,
    Admin,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Caller {
    pub user: UserName,
    pub groups: BTreeSet<GroupName>,
    /// Root or the operator's own user, who can edit the policy anyway and so must not be locked out by it.
    pub superuser: bool,
    pub primary_group: Option<GroupName>,
    /// One who has the admin service, and so administers every queue.
    pub admin: bool,
}

impl Service {
    pub const ALL: [Self; 7] = [
        Self::Read,
        Self::Submit,
        Self::Approve,
        Self::Lease,
        Self::Credentials,
        Self::Logs,
        Self::Admin,
    ];
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Caller {
    pub fn superuser(user: UserName) -> Self {
        Self {
            user,
            groups: BTreeSet::new(),
            superuser: true,
            primary_group: None,
            admin: true,
        }
    }

    pub(crate) fn is_on(&self, acl: &Acl) -> bool {
        acl.allows(&self.user, &self.groups)
    }
}
