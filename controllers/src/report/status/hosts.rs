//! The status of each host that is declared, in use or lost.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::host::Host;
use crate::model::names::{HostName, ResourceName};
use crate::state::dirty::Dirty;
use crate::state::world::World;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HostStatus {
    pub name: HostName,
    #[schema(value_type = String, format = Ipv4)]
    pub ip: Ipv4Addr,
    pub zone: ResourceName,
    pub nodeset: ResourceName,
    pub labels: BTreeMap<String, String>,
    /// `None` if it has not been contacted: adm leaves a host without instances alone.
    pub reachable: Option<bool>,
    /// By `adm host lost`.
    pub lost: bool,
    pub message: Option<String>,
}

pub fn all(world: &World<'_>, dirty: &Dirty) -> Vec<HostStatus> {
    // The host of a settled instance is in the manifests.
    let mut hosts: BTreeMap<_, _> = dirty
        .records(world.ledger)
        .into_iter()
        .map(|record| (record.applied.key.ip, &record.applied.host))
        .collect();
    hosts.extend(
        world
            .ledger
            .cluster
            .tombstones
            .iter()
            .map(|(ip, tombstone)| (*ip, &tombstone.host)),
    );
    hosts.extend(
        world
            .ledger
            .blueprint()
            .into_iter()
            .flat_map(|blueprint| &blueprint.hosts)
            .map(|(ip, host)| (*ip, host)),
    );
    let status = |host: &Host| {
        let seen = world
            .observed
            .hosts
            .get(&host.access)
            .map(|seen| seen.value.as_ref());
        HostStatus {
            name: host.name.clone(),
            ip: host.ip,
            zone: host.zone.clone(),
            nodeset: host.nodeset.clone(),
            labels: world
                .ledger
                .blueprint()
                .and_then(|wanted| wanted.labels.get(&host.ip))
                .cloned()
                .unwrap_or_default(),
            lost: world.ledger.cluster.tombstones.contains_key(&host.ip),
            reachable: seen.map(|view| view.is_ok()),
            message: seen.and_then(Result::err).map(ToString::to_string),
        }
    };
    hosts.into_values().map(status).collect()
}
