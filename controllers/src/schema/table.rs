//! The key table, from the config parsers of CubeFS v3.5.3.

use super::Shape::{self, *};
use super::{Key, Wire};
use crate::role::Role;

pub fn keys(role: Role) -> impl Iterator<Item = &'static Key> + Clone {
    let (own, shared) = match role {
        Role::Master => (MASTER, &[][..]),
        Role::MetaNode => (METANODE, NODES),
        Role::DataNode => (DATANODE, NODES),
        Role::ObjectNode => (OBJECTNODE, &[][..]),
    };
    EVERY_ROLE.iter().chain(shared).chain(own)
}

/// A key that adm derives for one role is refused for all: setting it can only be a mistake.
pub fn derived_elsewhere(name: &str) -> Option<&'static str> {
    [MASTER, NODES, DATANODE].into_iter().flatten().find(|key| key.name == name)?.derived_from
}

const fn key(name: &'static str, wire: Wire, shape: Shape) -> Key {
    Key { name, wire, shape, derived_from: None, fixed: false }
}

const fn string(name: &'static str, shape: Shape) -> Key {
    key(name, Wire::String, shape)
}

const fn number(name: &'static str, shape: Shape) -> Key {
    key(name, Wire::Number, shape)
}

const fn flag(name: &'static str) -> Key {
    key(name, Wire::Bool, Flag)
}

const fn array(name: &'static str) -> Key {
    key(name, Wire::Array, List)
}

impl Key {
    const fn fixed(self) -> Self {
        Self { fixed: true, ..self }
    }

    const fn from(self, origin: &'static str) -> Self {
        Self { derived_from: Some(origin), ..self }
    }
}

const COUNT: Shape = Whole(0, i64::MAX);
const INT32: Shape = Whole(0, i32::MAX as i64);
const ANY_PORT: Shape = Port(1);
/// The masters refuse a node below 1024, and replace their own raft ports up to 1024.
const HIGH_PORT: Shape = Port(1025);
const MASTER_ADDR: Key = array("masterAddr").from("the Master manifests");

const EVERY_ROLE: &[Key] = &[
    string("role", Text).from("the manifest's `kind`").fixed(),
    string("localIP", Text).from("the host's `ip`").fixed(),
    flag("bindIp"),
    string("prof", ANY_PORT),
    string("logDir", Directory),
    string("logLevel", OneOf(&["debug", "info", "warn", "error", "critical"])),
    number("logRotateSize", Bytes),
    number("logRotateHeadRoom", COUNT),
    string("logLeftSpaceLimitRatio", Fraction),
    flag("exporterEnable"),
    number("exporterPort", ANY_PORT),
    number("buffersTotalLimit", COUNT),
    string("consulAddr", Text),
    string("pushAddr", Text),
    string("warnLogDir", Directory),
];

const MASTER: &[Key] = &[
    string("clusterName", Text).from("the Cluster's name").fixed(),
    string("id", Text).from("the order in which masters were added").fixed(),
    string("ip", Text).from("the host's `ip`").fixed(),
    string("peers", Text).from("the Master manifests"),
    string("listen", ANY_PORT).fixed(),
    number("heartbeatPort", HIGH_PORT).fixed(),
    number("replicaPort", HIGH_PORT).fixed(),
    string("storeDir", Directory).fixed(),
    string("walDir", Directory).fixed(),
    string("retainLogs", COUNT),
    number("tickInterval", Whole(301, i64::MAX)),
    number("electionTick", Whole(4, i64::MAX)),
    string("nodeSetCap", Whole(3, 100)),
    string("metaNodeReservedMem", Bytes),
    string("dataPartitionTimeOutSec", COUNT),
    string("metaPartitionTimeOutSec", COUNT),
    flag("faultDomain").fixed(),
    flag("faultDomainBuildAsPossible").fixed(),
    string("faultDomainGrpBatchCnt", COUNT).fixed(),
    flag("raftPartitionCanUseDifferentPort").fixed(),
    flag("allowMultipleReplicasOnSameMachine"),
    number("legacyDataMediaType", Whole(0, 2)),
    flag("enableDirectDeleteVol"),
    flag("volForceDeletion"),
    number("volDeletionDentryThreshold", COUNT),
    flag("singleNodeMode"),
    flag("disableAutoCreate"),
    flag("enableFollowerCache"),
    flag("enableSnapshot"),
];

const NODES: &[Key] = &[
    MASTER_ADDR,
    // The masters refuse a datanode from another zone; a metanode would move without its partitions' peers.
    string("zoneName", Text).from("the Zone that lists the host").fixed(),
    string("listen", HIGH_PORT).fixed(),
    string("raftDir", Directory).fixed(),
    number("tickInterval", COUNT),
    number("raftRecvBufSize", INT32),
    number("smuxPortShift", Whole(1, 60_000)).fixed(),
    number("nameResolveInterval", Whole(1, 60)),
];

const METANODE: &[Key] = &[
    string("raftHeartbeatPort", HIGH_PORT).fixed(),
    string("raftReplicaPort", HIGH_PORT).fixed(),
    string("metadataDir", Directory).fixed(),
    string("totalMem", Bytes),
    string("memRatio", Whole(1, 99)),
    string("retainLogs", COUNT),
    number("raftSyncSnapFormatVersion", Whole(0, 1)),
];

const DATANODE: &[Key] = &[
    array("disks").from("`disks` beside `config`"),
    // It would override `disks`, and with them the marks.
    string("diskPath", Text).from("`disks` beside `config`"),
    string("raftHeartbeat", HIGH_PORT).fixed(),
    string("raftReplica", HIGH_PORT).fixed(),
    number("mediaType", Media).fixed(),
    number("diskRdonlySpace", Bytes),
    number("diskReadIocc", INT32),
    number("diskReadIops", INT32),
    number("diskReadFlow", INT32),
    number("diskWriteIocc", INT32),
    number("diskWriteIops", INT32),
    number("diskWriteFlow", INT32),
    number("diskCurrentLoadDpLimit", INT32),
    number("diskCurrentStopDpLimit", INT32),
    flag("enableSmuxConnPool"),
];

const OBJECTNODE: &[Key] = &[
    MASTER_ADDR,
    string("listen", ANY_PORT),
    array("domains"),
    array("disabledActions"),
    array("signatureIgnoredActions"),
    flag("strict"),
    flag("disableCreateBucketByS3"),
    flag("enableObjMetaCache"),
];
