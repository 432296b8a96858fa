//! Who may do what. All is closed until the operator's policy file opens it.

mod acl;
mod file;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

pub use acl::Acl;
pub(crate) use file::PolicyReader;
pub use file::SystemNames;

use crate::names::{GroupName, UserName};
use crate::queues::Queues;
use crate::request::Request;
use crate::roster::Roster;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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

impl Service {
    pub const ALL: [Self; 7] =
        [Self::Read, Self::Submit, Self::Approve, Self::Lease, Self::Credentials, Self::Logs, Self::Admin];
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Request {
    pub fn service(&self) -> Service {
        match self {
            Self::Pause(_) | Self::Resume(_) | Self::Kill(_) | Self::Prioritize { .. } | Self::Restart(_) => {
                Service::Submit
            }
            Self::Approve(_) | Self::ApproveDowntime(_) | Self::Override { .. } | Self::Purged(_) => Service::Approve,
            Self::Rescue(rescue) => rescue.service(),
            Self::RefreshNodes { .. } | Self::RefreshQueues(_) => Service::Admin,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServiceAcl {
    /// Without one, the service is the admins'.
    pub allow: Option<Acl>,
    pub blocked: Acl,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AccessPolicy {
    pub admins: Acl,
    pub services: BTreeMap<Service, ServiceAcl>,
    /// For whom each proxy user may act.
    pub proxy_users: BTreeMap<UserName, Acl>,
    /// Groups that users have besides the system's.
    pub groups: BTreeMap<UserName, BTreeSet<GroupName>>,
    pub nodes: Roster,
    pub queues: Queues,
}

/// A part of the policy that is refreshed by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Admins,
    Services,
    ProxyUsers,
    Groups,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error("{0} is on the policy's `services.{1}.blocked`")]
    Blocked(UserName, Service),
    #[error("{0} is not on the policy's `services.{1}.allow`")]
    NotAllowed(UserName, Service),
    #[error("{0} is not among the policy's `admins`")]
    NoAdmin(UserName),
    #[error("the policy's `proxyUsers` does not let {proxy} act for {user}")]
    NoProxy { proxy: UserName, user: UserName },
}

impl Caller {
    pub fn superuser(user: UserName) -> Self {
        Self { user, groups: BTreeSet::new(), superuser: true, primary_group: None, admin: true }
    }

    pub(crate) fn is_on(&self, acl: &Acl) -> bool {
        acl.allows(&self.user, &self.groups)
    }
}

impl AccessPolicy {
    pub fn permit(&self, caller: &Caller, service: Service) -> Result<(), Denial> {
        let (acl, user) = (self.services.get(&service), caller.user.clone());
        let allow = acl.and_then(|acl| acl.allow.as_ref());
        let is_admin = caller.is_on(&self.admins);
        if caller.superuser {
            Ok(())
        } else if acl.is_some_and(|acl| caller.is_on(&acl.blocked)) {
            Err(Denial::Blocked(user, service))
        } else if service == Service::Admin && !is_admin {
            Err(Denial::NoAdmin(user))
        } else if allow.map_or(is_admin, |allow| caller.is_on(allow)) {
            Ok(())
        } else {
            Err(Denial::NotAllowed(user, service))
        }
    }

    /// Nobody becomes a superuser this way, not even under `"*"`.
    pub fn permit_proxy(&self, proxy: &Caller, user: &Caller) -> Result<(), Denial> {
        let is_listed = self.proxy_users.get(&proxy.user).is_some_and(|acl| user.is_on(acl));
        let refusal = || Denial::NoProxy { proxy: proxy.user.clone(), user: user.user.clone() };
        (proxy.superuser || is_listed && !user.superuser).then_some(()).ok_or_else(refusal)
    }

    pub fn take(&mut self, section: Section, from: Self) {
        match section {
            Section::Admins => self.admins = from.admins,
            Section::Services => self.services = from.services,
            Section::ProxyUsers => self.proxy_users = from.proxy_users,
            Section::Groups => self.groups = from.groups,
        }
    }
}
