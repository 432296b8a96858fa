//! The Cluster's `rollout`: how fast changes may go.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::node::Node;
use super::reader::Reader;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    max_unavailable: Budget,
    pub allow_downtime: bool,
    /// How many instances of each role group go first, one at a time.
    pub canary: usize,
    /// How long a changed instance must stay up before it counts as done.
    pub soak: Duration,
    /// How long a restarted server may run without serving.
    pub timeout: Duration,
    /// Of the revision that follows this one.
    pub approval: Approval,
    /// How often gateways and mounts fetch their lists of partitions, and gateways their users.
    #[serde(default = "cubefs_client_refresh")]
    pub client_refresh: Duration,
}

fn cubefs_client_refresh() -> Duration {
    Duration::from_secs(60)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Approval {
    Automatic,
    Manual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Budget {
    Hosts(usize),
    Percent(usize),
}

impl Default for Rollout {
    fn default() -> Self {
        Self {
            max_unavailable: Budget::Percent(10),
            allow_downtime: false,
            canary: 1,
            soak: Duration::ZERO,
            timeout: Duration::from_secs(15 * 60),
            approval: Approval::Automatic,
            client_refresh: cubefs_client_refresh(),
        }
    }
}

impl Rollout {
    /// How many of `hosts` may have something down on purpose.
    pub fn slots(&self, hosts: usize) -> usize {
        match self.max_unavailable {
            Budget::Hosts(count) => count,
            Budget::Percent(share) => (hosts * share / 100).max(1),
        }
    }

    /// One refresh, and a margin for the masters' caches.
    pub fn clients_learn_within(&self) -> Duration {
        self.client_refresh.saturating_add(self.client_refresh / 6)
    }

    pub(super) fn read(node: &Node, reader: &mut Reader) -> Self {
        let known = [
            "maxUnavailable",
            "allowDowntime",
            "canary",
            "soak",
            "timeout",
            "approval",
            "clientRefresh",
            "smoke",
        ];
        let fields = reader.fields(node, "`rollout`", &known);
        let default = Self::default();
        let [
            budget,
            downtime,
            canary,
            soak,
            timeout,
            approval,
            refresh,
            _,
        ] = known.map(|name| fields.get(name));
        let approvals = [
            ("automatic", Approval::Automatic),
            ("manual", Approval::Manual),
        ];
        Self {
            max_unavailable: budget
                .and_then(|node| read_budget(node, reader))
                .unwrap_or(default.max_unavailable),
            allow_downtime: downtime
                .and_then(|node| reader.flag(node))
                .unwrap_or(default.allow_downtime),
            canary: canary
                .and_then(|node| reader.number(node, 0..=100_000))
                .unwrap_or(default.canary),
            soak: soak
                .and_then(|node| reader.duration(node))
                .unwrap_or(default.soak),
            timeout: timeout
                .and_then(|node| read_timeout(node, reader))
                .unwrap_or(default.timeout),
            approval: approval
                .and_then(|node| reader.choice(node, &approvals))
                .unwrap_or(default.approval),
            client_refresh: refresh
                .and_then(|node| read_refresh(node, reader))
                .unwrap_or(default.client_refresh),
        }
    }
}

fn read_budget(node: &Node, reader: &mut Reader) -> Option<Budget> {
    let text = reader.text(node)?;
    let budget = match text.strip_suffix('%') {
        Some(share) => share
            .trim()
            .parse()
            .ok()
            .filter(|share| (1..=100).contains(share))
            .map(Budget::Percent),
        None => text
            .trim()
            .parse()
            .ok()
            .filter(|count| *count > 0)
            .map(Budget::Hosts),
    };
    let help = "give a number of hosts from 1, or a share from `1%` to `100%`";
    budget.or_else(|| {
        reader.invalid(
            node,
            format!("`{text}` is not a valid `maxUnavailable`"),
            help,
        )
    })
}

fn read_refresh(node: &Node, reader: &mut Reader) -> Option<Duration> {
    let refresh =
        Some(reader.duration(node)?).filter(|refresh| (1..=3600).contains(&refresh.as_secs()));
    let help = "give a `clientRefresh` from `1s` to `1h`; CubeFS's own clients take `1m`";
    refresh.or_else(|| reader.invalid(node, "no client refreshes at that pace".into(), help))
}

fn read_timeout(node: &Node, reader: &mut Reader) -> Option<Duration> {
    let timeout = Some(reader.duration(node)?).filter(|timeout| !timeout.is_zero());
    timeout.or_else(|| {
        reader.invalid(
            node,
            "no server starts in no time".into(),
            "give a `timeout` like `15m`",
        )
    })
}
