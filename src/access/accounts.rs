//! The users and groups of the operator's machine, as its name service gives them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use adm_controllers::model::names::{GroupName, UserName};
use adm_controllers::tools::access::SystemNames;
use nix::unistd::{Group, Uid, User, getgrouplist};

/// How long an answer is kept: for a user that exists, and for one that does not.
const KEPT: (Duration, Duration) = (Duration::from_secs(300), Duration::from_secs(30));
const MAX_KEPT: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Identity {
    Uid(u32),
    Name(UserName),
}

#[derive(Clone, Debug)]
pub struct Account {
    pub user: UserName,
    /// `None` if the system has no such user.
    uid: Option<Uid>,
    pub groups: BTreeSet<GroupName>,
    pub primary_group: Option<GroupName>,
}

#[derive(Default)]
pub struct Accounts(Mutex<BTreeMap<Identity, (Instant, Account)>>);

fn is_superuser(uid: Uid) -> bool {
    uid.is_root() || uid == Uid::effective()
}

/// What stands for a user or group that has no name.
fn numbered(id: u32) -> String {
    format!("#{id}")
}

/// The user that this process runs as.
pub fn own_user() -> UserName {
    let uid = Uid::effective();
    User::from_uid(uid)
        .ok()
        .flatten()
        .map_or_else(|| numbered(uid.into()), |user| user.name)
        .into()
}

impl Account {
    pub fn is_superuser(&self) -> bool {
        self.uid.is_some_and(is_superuser)
    }

    fn look_up(identity: &Identity) -> nix::Result<Self> {
        let (found, user, uid) = match identity {
            Identity::Uid(uid) => (
                User::from_uid((*uid).into())?,
                numbered(*uid).into(),
                Some((*uid).into()),
            ),
            Identity::Name(name) => (User::from_name(name.as_str())?, name.clone(), None),
        };
        let Some(found) = found else {
            return Ok(Self {
                user,
                uid,
                groups: BTreeSet::new(),
                primary_group: None,
            });
        };
        let ids = getgrouplist(
            &CString::new(found.name.as_str()).map_err(|_| nix::Error::EINVAL)?,
            found.gid,
        )?;
        let name = |id| {
            Ok(Group::from_gid(id)?
                .map_or_else(|| numbered(id.into()), |group| group.name)
                .into())
        };
        let groups = ids.into_iter().map(name).collect::<nix::Result<_>>()?;
        Ok(Self {
            user: found.name.into(),
            uid: Some(found.uid),
            groups,
            primary_group: Some(name(found.gid)?),
        })
    }
}

impl Accounts {
    fn kept(&self) -> MutexGuard<'_, BTreeMap<Identity, (Instant, Account)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn find(&self, identity: Identity) -> std::io::Result<Account> {
        // The name service may be what has failed, and a superuser's groups decide nothing.
        if let Identity::Uid(uid) = identity
            && is_superuser(uid.into())
            && let Some((_, account)) = self.kept().get(&identity)
        {
            return Ok(account.clone());
        }
        if let Some((_, account)) = self
            .kept()
            .get(&identity)
            .filter(|(until, _)| Instant::now() < *until)
        {
            return Ok(account.clone());
        }
        let asked = identity.clone();
        let account = tokio::task::spawn_blocking(move || Account::look_up(&asked)).await??;
        let until = Instant::now()
            + if account.groups.is_empty() {
                KEPT.1
            } else {
                KEPT.0
            };
        let mut kept = self.kept();
        if kept.len() >= MAX_KEPT {
            kept.retain(|_, (_, account)| account.is_superuser());
        }
        kept.insert(identity, (until, account.clone()));
        Ok(account)
    }

    pub fn forget(&self) {
        self.kept().retain(|identity, (_, account)| {
            matches!(identity, Identity::Uid(_)) && account.is_superuser()
        });
    }
}

pub struct System;

impl SystemNames for System {
    fn is_only_a_group(&self, name: &UserName) -> bool {
        matches!(
            (
                User::from_name(name.as_str()),
                Group::from_name(name.as_str())
            ),
            (Ok(None), Ok(Some(_)))
        )
    }
}
