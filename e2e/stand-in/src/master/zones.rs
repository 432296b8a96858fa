//! Switching zones off for new partitions.

use std::collections::BTreeSet;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::failure::Failure;
use super::view::View;
use super::{Master, params};
use crate::http::Request;

/// Pairs of term and zone, in memory only: as in CubeFS, every election enables all zones again.
#[derive(Default)]
pub struct DisabledZones(Mutex<BTreeSet<(u64, String)>>);

impl DisabledZones {
    pub fn in_term(&self, term: u64) -> BTreeSet<String> {
        let disabled = self.0.lock().unwrap();
        disabled
            .iter()
            .filter(|(of, _)| *of == term)
            .map(|(_, zone)| zone.clone())
            .collect()
    }
}

pub fn update(master: &Master, view: &View, request: &Request) -> Result<Value, Failure> {
    let (name, enable): (String, bool) = (
        params::required(request, "name")?,
        params::required(request, "enable")?,
    );
    if !view.cluster.zones.contains_key(&name) {
        return Err(Failure::no_zone(&name));
    }
    let mut disabled = master.disabled_zones.0.lock().unwrap();
    if enable {
        disabled.remove(&(view.term, name));
    } else {
        disabled.insert((view.term, name));
    }
    Ok(format!("update zone status to [{enable}] successfully").into())
}

/// Has the keys of `/topo/get`, but leaves node sets and media empty.
pub fn list(view: &View) -> Value {
    let summary = |zone: &String| json!({"Name": zone, "Status": status(view, zone), "NodeSet": {}, "DataMediaType": ""});
    view.cluster.zones.keys().map(summary).collect()
}

pub fn status(view: &View, zone: &str) -> &'static str {
    if view.disabled_zones.contains(zone) {
        "unavailable"
    } else {
        "available"
    }
}
