//! Who is calling, the policy in force, and the record of what was done.

mod accounts;
pub mod audit;
mod policy_file;
pub mod sessions;
pub mod tokens;

use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use adm_controllers::model::caller::{Caller, Service};
use adm_controllers::model::diagnostic::Diagnostic;
use adm_controllers::tools::access::{AccessPolicy, Section};
use anyhow::{Context, Result};

use self::accounts::Accounts;
pub use self::accounts::{Identity, own_user};
pub use self::policy_file::PolicyFile;

/// Holds the policy between refreshes.
#[derive(Default)]
pub struct Warden {
    file: Option<PolicyFile>,
    policy: RwLock<AccessPolicy>,
    accounts: Accounts,
}

impl Warden {
    /// Also gives the policy's warnings.
    pub async fn load(file: Option<PolicyFile>) -> Result<(Self, Vec<Diagnostic>)> {
        let warden = Self {
            file,
            ..Self::default()
        };
        let warnings = warden.refresh_all().await?;
        Ok((warden, warnings))
    }

    pub fn has_file(&self) -> bool {
        self.file.is_some()
    }

    pub fn policy(&self) -> RwLockReadGuard<'_, AccessPolicy> {
        self.policy.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn caller(&self, identity: Identity) -> Result<Caller> {
        let account = self
            .accounts
            .find(identity)
            .await
            .context("the system's users and groups cannot be read")?;
        let superuser = account.is_superuser();
        let (policy, mut groups) = (self.policy(), account.groups);
        let granted = policy.groups.get(&account.user).into_iter().flatten();
        groups.extend(granted.clone().cloned());
        let primary_group = account.primary_group.or(granted.min().cloned());
        let caller = Caller {
            user: account.user,
            groups,
            superuser,
            primary_group,
            admin: false,
        };
        Ok(Caller {
            admin: policy.permit(&caller, Service::Admin).is_ok(),
            ..caller
        })
    }

    /// The file as it is now, which changes nothing.
    pub async fn read(&self) -> Result<(AccessPolicy, Vec<Diagnostic>)> {
        let file = self
            .file
            .clone()
            .context("this operator has no policy file; start it with `--policy FILE`")?;
        tokio::task::spawn_blocking(move || file.read()).await?
    }

    /// A failure changes nothing.
    pub async fn refresh(&self, section: Section) -> Result<Vec<Diagnostic>> {
        let (new, warnings) = self.read().await?;
        self.policy
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .take(section, new);
        if section == Section::Groups {
            self.accounts.forget();
        }
        Ok(warnings)
    }

    /// For a standby, which takes no refresh and must not go on honouring rights that were withdrawn.
    pub async fn follow_file(&self) {
        if let Ok((new, _)) = self.read().await {
            *self.policy.write().unwrap_or_else(PoisonError::into_inner) = new;
        }
    }

    pub async fn refresh_all(&self) -> Result<Vec<Diagnostic>> {
        let (new, warnings) = if self.has_file() {
            self.read().await?
        } else {
            Default::default()
        };
        *self.policy.write().unwrap_or_else(PoisonError::into_inner) = new;
        self.accounts.forget();
        Ok(warnings)
    }
}

/// Whether a token or a proxy may name it. Directories allow nearly anything, spaces too.
pub fn is_user_name(text: &str) -> bool {
    (1..=256).contains(&text.len())
        && !text.contains(char::is_control)
        && !text.starts_with('#')
        && text.trim() == text
}
