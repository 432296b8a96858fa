//! Media types, which came with 3.5, and the step that gives one to an older cluster.

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::failure::Failure;
use super::{Master, params};
use crate::http::Request;
use crate::protocol::NodeKind;
use crate::version;

/// The type under which a datanode is recorded. One from before 3.5 claims 0.
pub fn of_datanode(cluster: &Cluster, zone: &str, claimed: u64) -> Result<u64, String> {
    if !version::knows_media_types() {
        // Agrees with whatever is stored, so that no check can fail.
        return Ok(cluster.zones.get(zone).copied().unwrap_or(0));
    }
    match (claimed, cluster.legacy_media_type) {
        (valid @ (1 | 2), _) | (_, valid @ (1 | 2)) => Ok(valid),
        _ => Err(format!(
            "invalid mediaType({claimed}), and cluster LegacyDataMediaType not set"
        )),
    }
}

pub fn upgrade_settings(cluster: &Cluster) -> Value {
    let labelled = cluster
        .nodes_of(NodeKind::Data)
        .all(|node| node.media_type != 0);
    // The misspelling is CubeFS's.
    json!({
        "LegacyDataMediaType": cluster.legacy_media_type,
        "DataMediaTypeVaild": labelled || cluster.legacy_media_type != 0,
    })
}

/// `/admin/setNodeInfo`. A master before 3.5 does not know `dataMediaType`, and so changes nothing.
pub fn label_cluster(master: &Master, request: &Request) -> Result<Value, Failure> {
    if !version::knows_media_types() {
        return Err(Failure::refused("no key assigned"));
    }
    let wanted: u64 = params::required(request, "dataMediaType")?;
    let configured = master.settings.legacy_media_type;
    let refuse = |cause: String| Err(Failure::internal(format!("setClusterMediaType: {cause}")));
    master.raft.change(|cluster| {
        let stored = cluster.legacy_media_type;
        if !matches!(wanted, 1 | 2) {
            return refuse(format!("mediaType {wanted} is not valid"));
        } else if wanted != configured {
            return refuse(format!(
                "mediaType should equal to cfg media type, req {wanted}, cfg {configured}"
            ));
        } else if ![0, wanted].contains(&stored) {
            return refuse(format!(
                "mediaType cannot change, old {stored}, new {wanted}"
            ));
        }
        cluster.legacy_media_type = wanted;
        let datanodes = cluster
            .nodes
            .iter_mut()
            .filter(|node| node.kind == NodeKind::Data);
        let labels = datanodes
            .map(|node| &mut node.media_type)
            .chain(cluster.zones.values_mut());
        labels
            .filter(|label| **label == 0)
            .for_each(|label| *label = wanted);
        Ok(format!("set nodeinfo params map[dataMediaType:{wanted}] successfully").into())
    })
}
