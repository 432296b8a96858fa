//! Who may do what. All is closed until the operator's policy file opens it.

mod file;
pub mod queues;

use std::collections::{BTreeMap, BTreeSet};

pub use file::SystemNames;

use crate::model::acl::Acl;
use crate::model::caller::{Caller, Service};
use crate::model::names::{GroupName, UserName};
use crate::state::queues::Queues;
use crate::state::roster::Roster;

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
        let is_listed = self
            .proxy_users
            .get(&proxy.user)
            .is_some_and(|acl| user.is_on(acl));
        if proxy.superuser || is_listed && !user.superuser {
            return Ok(());
        }
        Err(Denial::NoProxy {
            proxy: proxy.user.clone(),
            user: user.user.clone(),
        })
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
