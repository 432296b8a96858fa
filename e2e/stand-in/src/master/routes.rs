//! The master's HTTP API: who answers a request, and with which handler.

use std::net::SocketAddrV4;

use serde_json::{Value, json};

use super::cluster::NodeRecord;
use super::failure::Failure;
use super::raft::Leader;
use super::store::Entry;
use super::view::View;
use super::{Master, replies, volumes};
use crate::http::{self, Request, Response};
use crate::protocol::NodeKind::{self, Data, Meta};
use crate::protocol::Peer;
use crate::timing::SLOW_CALL;

pub fn respond(master: &Master, request: &Request) -> Response {
    let settings = &master.settings;
    match (request.path(), master.raft.leader()) {
        ("/admin/getIp", _) => reply(Ok(json!({
            "Cluster": settings.cluster_name, "Ip": request.source,
            "ClusterUuid": "", "ClusterUuidEnable": false,
            "RaftPartitionCanUsingDifferentPort": settings.different_raft_ports,
        }))),
        ("/master/changeleader", leader) => {
            if matches!(leader, Leader::None | Leader::Other(_)) {
                master.raft.campaign();
            }
            let sent = " changeMasterLeader. command success send to dest host but need check. ";
            reply(Ok(sent.into()))
        }
        (_, Leader::None) => Response::text(400, "no leader"),
        (_, Leader::Loading) => Response::text(400, settings.addr_of(settings.id).unwrap_or("")),
        (_, Leader::Other(leader)) => {
            let addr = settings.addr_of(leader).unwrap_or_default();
            let Request { method, target, body, .. } = request;
            http::send(addr, method, target, body, SLOW_CALL)
                .unwrap_or_else(|_| Response::new(502, "text/plain", Vec::new()))
        }
        (_, Leader::Me(committed)) => respond_as_leader(master, committed, request),
    }
}

fn respond_as_leader(master: &Master, committed: Entry, request: &Request) -> Response {
    let view = &View {
        settings: &master.settings,
        contacts: master.heartbeats.contacts_in(committed.position.term),
        cluster: committed.cluster,
    };
    let param = |name| request.param(name);
    reply(match request.path() {
        "/admin/getCluster" => Ok(replies::cluster(view)),
        "/topo/get" => Ok(replies::topology(view)),
        "/get/raftStatus" => match master.raft.status() {
            Some(status) => Ok(status),
            None => return Response::text(400, "no leader"),
        },
        "/metaNode/add" => add_node(master, Meta, request),
        "/dataNode/add" => add_node(master, Data, request),
        "/metaNode/get" => replies::node(view, Meta, &param("addr")),
        "/dataNode/get" => replies::node(view, Data, &param("addr")),
        "/metaPartition/diagnose" => Ok(replies::diagnosis(view, Meta)),
        "/dataPartition/diagnose" => Ok(replies::diagnosis(view, Data)),
        "/admin/createVol" => volumes::create(&master.raft, view, request),
        "/admin/getVol" => replies::volume(view, &param("name")),
        "/vol/list" => Ok(replies::volume_list(view, &param("keywords"))),
        "/client/metaPartitions" => replies::client_partitions(view, Meta, &param("name")),
        "/client/partitions" => replies::client_partitions(view, Data, &param("name")),
        "/user/info" => replies::user(view, &param("user")),
        _ => return Response::not_found(),
    })
}

fn reply(result: Result<Value, Failure>) -> Response {
    match result {
        Ok(data) => Response::envelope(0, "success", data),
        Err(failure) => Response::envelope(failure.code, &failure.message, Value::Null),
    }
}

fn add_node(master: &Master, kind: NodeKind, request: &Request) -> Result<Value, Failure> {
    let addr = request.param("addr");
    if !(addr.parse::<SocketAddrV4>()).is_ok_and(|addr| addr.port() >= 1024) {
        return Err(Failure::bad_parameter("addr"));
    }
    let refusal = |cause: String| match kind {
        Meta => Failure::internal(cause),
        Data => Failure::internal(format!("add datanode failed, err {cause}, hint DataNode mediaType not match")),
    };
    let number = |key| match request.param(key).as_str() {
        "" => Ok(0),
        text => text.parse().or(Err(Failure::bad_parameter(key))),
    };
    let zone = Some(request.param("zoneName")).filter(|zone| !zone.is_empty());
    let node = NodeRecord {
        kind,
        peer: Peer {
            id: 0,
            addr,
            raft_heartbeat: request.param("heartbeatPort"),
            raft_replica: request.param("replicaPort"),
        },
        zone: zone.unwrap_or("default".to_owned()),
        node_set: number("id")?,
        media_type: match (kind, number("mediaType")?) {
            (Meta, _) => 0,
            (Data, valid @ (1 | 2)) => valid,
            (Data, other) => return Err(refusal(format!("invalid mediaType({other})"))),
        },
        disks: Vec::new(),
    };
    master.raft.change(|cluster| {
        cluster.different_raft_ports |= master.settings.different_raft_ports;
        let id = cluster.add_node(node, master.settings.node_set_capacity);
        id.map(Value::from).map_err(refusal)
    })
}
