//! Where CubeFS serves its metrics, and which steps count as repairs of drift.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;

use serde::Serialize;

use crate::instance::Instance;
use crate::ledger::Ledger;
use crate::operation::{Operation, OperationKind, Purpose};
use crate::plan::{Action, CONFIG_EDITED, Step, Work};
use crate::role::Role;

/// One instance, in the form of Prometheus's HTTP service discovery.
#[derive(Debug, Serialize)]
pub struct TargetGroup {
    pub targets: [SocketAddrV4; 1],
    pub labels: BTreeMap<&'static str, String>,
}

impl Instance {
    /// Where `/metrics` is. `None` if it is off, or on no known port that another machine can reach.
    pub fn metrics_address(&self) -> Option<SocketAddrV4> {
        let is_off = |key| self.config.get(key).is_some_and(|value| *value == false);
        let port = |key| self.ports.get(key).copied();
        let port = match self.role() {
            _ if is_off("exporterEnable") => None,
            Role::Master => Some(self.key.listen),
            Role::Client => port("exporterPort").or(is_off("locallyProf").then_some(self.key.listen)),
            // The exporter's own port is a random one unless it is set, and `prof` has the same handlers.
            _ => port("exporterPort").or(port("prof")),
        };
        Some(SocketAddrV4::new(self.key.ip, port?))
    }
}

/// Of the instances that have been created, up or down.
pub fn targets(ledger: &Ledger) -> Vec<TargetGroup> {
    let group = |instance: &Instance| {
        // CubeFS's own series have `cluster`, `zone` and more, which a target's labels would push aside.
        let labels = [
            ("adm_cluster", instance.cluster.to_string()),
            ("adm_zone", instance.host.zone.to_string()),
            ("adm_nodeset", instance.host.nodeset.to_string()),
            ("adm_host", instance.host.name.to_string()),
            ("adm_role", instance.role().to_string()),
            ("adm_group", instance.group.to_string()),
            ("adm_instance", instance.label()),
        ];
        Some(TargetGroup { targets: [instance.metrics_address()?], labels: labels.into() })
    };
    ledger.records.values().filter_map(|record| group(&record.applied)).collect()
}

impl Step {
    /// Whether taking it puts back what was Ready, and was then changed by something other than adm.
    pub fn repairs_drift(&self, ledger: &Ledger) -> bool {
        let Some((instance, work)) = &self.work else { return false };
        let was_ready =
            ledger.records.get(&self.key).is_some_and(|it| it.has_been_ready() && it.applied.hash == instance.hash);
        let is_asked = |it: &Operation| {
            let has_step = it.steps.iter().any(|step| step.key == self.key && step.is_open());
            it.kind == OperationKind::Restore
                || has_step && matches!(it.kind, OperationKind::Start | OperationKind::Replace)
        };
        let was_taken_down = ledger.loan(self.key.ip).is_some()
            || ledger.open_operations().any(is_asked)
            || ledger
                .gates()
                .any(|(operation, step, _)| step.key == self.key && operation.purpose() != Purpose::Repair);
        let is_cure = match work {
            Work::Stop { .. } | Work::Close(_) => false,
            // adm also writes files to keep its own marks and the list of masters up to date.
            Work::WriteFiles { .. } => self.cause == CONFIG_EDITED,
            _ => true,
        };
        matches!(self.action, Action::Create | Action::Start | Action::Restart | Action::Repair)
            && matches!(self.purpose, None | Some(Purpose::Repair))
            && is_cure
            && was_ready
            && !was_taken_down
    }
}
