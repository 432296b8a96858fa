//! The key table, from the config parsers of CubeFS v3.3.0 to v3.5.3.

use super::Shape::*;
use super::actions::ACTIONS;
use super::key::{Key, Wire, key};
use super::shape::{Entries, Shape};
use super::tuning;
use crate::model::role::Role;

pub fn keys(role: Role) -> impl Iterator<Item = &'static Key> + Clone {
    let (own, shared) = match role {
        Role::Master => (MASTER, &[][..]),
        Role::MetaNode => (METANODE, NODES),
        Role::DataNode => (DATANODE, NODES),
        Role::ObjectNode => (OBJECTNODE, &[][..]),
        Role::LcNode => (LCNODE, &[][..]),
        Role::Client => (CLIENT, &[][..]),
    };
    let common = if role.is_server() { EVERY_SERVER } else { &[] };
    common
        .iter()
        .chain(shared)
        .chain(own)
        .chain(EXPORTER)
        .chain(tuning::keys(role))
}

pub(super) const fn string(name: &'static str, shape: Shape, about: &'static str) -> Key {
    key(name, Wire::String, shape, about)
}

pub(super) const fn number(name: &'static str, shape: Shape, about: &'static str) -> Key {
    key(name, Wire::Number, shape, about)
}

pub(super) const fn flag(name: &'static str, default: &'static str, about: &'static str) -> Key {
    key(name, Wire::Bool, Flag, about).or(default)
}

const fn array(name: &'static str, listed: &'static [&'static str], about: &'static str) -> Key {
    key(
        name,
        Wire::Array,
        Choice(Entries {
            listed,
            open: true,
            cardinality: (0, usize::MAX),
        }),
        about,
    )
    .or_empty()
}

const fn limit(name: &'static str, unit: &'static str, about: &'static str) -> Key {
    number(name, INT32, about).unit(unit).or("0").since(3, 1)
}

const MIB: u64 = 1 << 20;
pub(super) const COUNT: Shape = Whole(0, i64::MAX);
pub(super) const INT32: Shape = Whole(0, i32::MAX as i64);
const ANY_PORT: Shape = Port(1);
/// The masters refuse a node below 1024, and replace their own raft ports up to 1024.
const HIGH_PORT: Shape = Port(1025);
const LEVELS: Entries = Entries {
    listed: &["debug", "info", "warn", "error", "critical"],
    open: false,
    cardinality: (1, 1),
};
const MASTER_ADDR: Key =
    array("masterAddr", &[], "The masters' addresses").from("the Master manifests");
const RAFT_BEAT: &str = "The port of raft's heartbeats; by default `listen` plus 20";
const RAFT_DATA: &str = "The port of raft's log; by default `listen` plus 30";

const EVERY_SERVER: &[Key] = &[
    string("role", Text, "The kind of server")
        .from("the manifest's `kind`")
        .fixed(),
    string("localIP", Text, "Its address in the cluster")
        .from("the host's `ip`")
        .fixed(),
    flag(
        "bindIp",
        "false",
        "Listen on the host's `ip` only. A gateway's S3 port ignores it",
    ),
    string(
        "prof",
        ANY_PORT,
        "The port of its local HTTP API; by default `listen` plus 10",
    ),
    string(
        "logDir",
        Directory,
        "Where its logs go; by default in its home",
    ),
    string("logLevel", Choice(LEVELS), "How much it logs").or("error"),
    number(
        "logRotateSize",
        Bytes(0),
        "The size at which a log file is rotated; adm sets 64 MiB",
    )
    .since(4, 0),
    number(
        "logRotateHeadRoom",
        COUNT,
        "Old logs are deleted to keep this much free; adm sets 4096",
    )
    .unit("MiB")
    .since(4, 0),
    string(
        "logLeftSpaceLimitRatio",
        Fraction,
        "The share of the log's file system to keep free",
    )
    .or("0.05")
    .since(3, 2),
    number(
        "buffersTotalLimit",
        COUNT,
        "The most packet buffers in use; 0 is no limit",
    )
    .or("0"),
    string("warnLogDir", Directory, "Where its alarm log goes"),
    flag(
        "enableLogPanicHook",
        "false",
        "Write out the log's buffers at a panic",
    )
    .since(4, 0)
    .unlisted(),
];

/// Servers and clients share the code that serves metrics.
const EXPORTER: &[Key] = &[
    flag(
        "exporterEnable",
        "true",
        "Collect Prometheus metrics. Metanodes and datanodes crash without it",
    ),
    number(
        "exporterPort",
        ANY_PORT,
        "The port of `/metrics`; a random one if unset",
    )
    .after(&["exporterEnable"]),
    string(
        "consulAddr",
        Text,
        "A Consul agent to announce the metrics to",
    )
    .or_empty()
    .after(&["exporterPort"]),
    string("pushAddr", Text, "A Prometheus push gateway")
        .or_empty()
        .after(&["exporterEnable"]),
    string("consulMeta", Text, "Labels for Consul, as `a=1;b=2`")
        .or_empty()
        .unlisted(),
    string(
        "ipFilter",
        Text,
        "A pattern that chooses the address to announce",
    )
    .or_empty()
    .unlisted(),
    flag(
        "enablePid",
        "false",
        "Label metrics with the partition's id",
    )
    .unlisted(),
];

const MASTER: &[Key] = &[
    string("clusterName", Text, "The cluster's name, and the S3 region")
        .from("the Cluster's name")
        .fixed(),
    string("id", Text, "Its id in raft")
        .from("the order in which masters were added")
        .fixed(),
    string("ip", Text, "Where raft listens")
        .from("the host's `ip`")
        .fixed(),
    string("peers", Text, "The members of raft").from("the Master manifests"),
    string("listen", ANY_PORT, "The port of the cluster's API")
        .or("17010")
        .fixed(),
    number("heartbeatPort", HIGH_PORT, RAFT_BEAT)
        .uniform()
        .fixed(),
    number("replicaPort", HIGH_PORT, RAFT_DATA)
        .uniform()
        .fixed(),
    string(
        "storeDir",
        Directory,
        "The cluster's state; by default in its home",
    )
    .fixed(),
    string("walDir", Directory, "Its raft log; by default in its home").fixed(),
    string(
        "retainLogs",
        Whole(1, i64::MAX),
        "How many raft log entries are kept",
    )
    .or("20000"),
    number(
        "tickInterval",
        Whole(301, i64::MAX),
        "The length of a raft tick",
    )
    .unit("ms")
    .or("500")
    .step(100),
    number(
        "electionTick",
        Whole(4, i64::MAX),
        "The silence after which an election begins",
    )
    .unit("ticks")
    .or("5")
    .after(&["tickInterval"]),
    string(
        "nodeSetCap",
        Whole(3, 100),
        "The nodes of a role that a new nodeset takes",
    )
    .or("18")
    .uniform(),
    string(
        "metaNodeReservedMem",
        Bytes(32 * MIB),
        "A metanode with less free memory is not writable",
    )
    .or("1GiB")
    .step(32 << 20)
    .uniform()
    .after(&["totalMem"]),
    string(
        "dataPartitionTimeOutSec",
        COUNT,
        "The silence after which a data replica is dead",
    )
    .unit("s")
    .or("300")
    .uniform(),
    string(
        "metaPartitionTimeOutSec",
        COUNT,
        "The silence after which a metadata replica is dead",
    )
    .unit("s")
    .or("60")
    .uniform()
    .since(5, 2),
    flag(
        "faultDomain",
        "false",
        "Group nodesets of several zones into fault domains. Zones that exist already stay outside",
    )
    .uniform()
    .fixed(),
    flag(
        "faultDomainBuildAsPossible",
        "false",
        "Make a group although there are too few zones",
    )
    .uniform()
    .fixed()
    .after(&["faultDomain"]),
    string(
        "faultDomainGrpBatchCnt",
        Whole(1, i64::MAX),
        "The zones that a group spans",
    )
    .or("3")
    .uniform()
    .fixed()
    .after(&["faultDomain"]),
    flag(
        "raftPartitionCanUseDifferentPort",
        "true",
        "Allow several nodes of a role on one host",
    )
    .uniform()
    .fixed()
    .since(5, 2),
    flag(
        "allowMultipleReplicasOnSameMachine",
        "true",
        "If false, such a placement fails; it is not avoided",
    )
    .uniform()
    .since(5, 2),
    number(
        "legacyDataMediaType",
        Whole(0, 2),
        "The media of all that predates 3.5; adm sets it in that upgrade",
    )
    .or("0")
    .uniform()
    .unlisted()
    .since(5, 0),
    key(
        "enableDirectDeleteVol",
        Wire::Bool,
        Flag,
        "Delete a volume at once, not after 48 hours. If unset, true up to 3.5.2 and false after",
    )
    .uniform()
    .since(3, 2),
    flag(
        "volForceDeletion",
        "true",
        "Allow deleting a volume that is not empty",
    )
    .uniform()
    .since(3, 1),
    number(
        "volDeletionDentryThreshold",
        COUNT,
        "The entries up to which a volume counts as empty",
    )
    .or("0")
    .uniform()
    .after(&["volForceDeletion"])
    .since(3, 1),
    flag(
        "singleNodeMode",
        "false",
        "Give new volumes one metadata replica, not three",
    )
    .uniform()
    .since(5, 1),
    flag(
        "disableAutoCreate",
        "false",
        "Make no new partitions as volumes fill",
    )
    .uniform(),
    flag(
        "enableFollowerCache",
        "true",
        "Let followers answer clients from a cache",
    )
    .uniform()
    .since(4, 0),
    flag("enableSnapshot", "false", "Allow volume snapshots")
        .uniform()
        .since(4, 0),
    flag(
        "authenticate",
        "false",
        "Demand tickets from an AuthNode, which adm does not run",
    )
    .uniform(),
    string("masterServiceKey", Password, "The masters' key for tickets")
        .uniform()
        .after(&["authenticate"]),
];

const NODES: &[Key] = &[
    MASTER_ADDR,
    // The masters refuse a datanode from another zone; a metanode would move without its partitions' peers.
    string("zoneName", Text, "Its zone")
        .from("the Zone that lists the host")
        .fixed(),
    string(
        "raftDir",
        Directory,
        "Its raft state; by default in its home",
    )
    .fixed(),
    number(
        "tickInterval",
        Whole(300, i64::MAX),
        "The length of a raft tick",
    )
    .unit("ms")
    .or("300")
    .step(100),
    number(
        "raftRecvBufSize",
        Whole(2048, i32::MAX as i64),
        "The length of raft's receive queue",
    )
    .or("2048"),
    number(
        "smuxPortShift",
        Whole(1, 60_000),
        "It also listens this far above `listen`",
    )
    .or("500")
    .uniform()
    .fixed(),
    number(
        "nameResolveInterval",
        Whole(1, 60),
        "How often the masters' names are resolved",
    )
    .unit("min")
    .or("1"),
    string(
        "serviceIDKey",
        Password,
        "Its key for masters that demand tickets",
    )
    .after(&["authenticate"])
    .since(4, 0),
];

const METANODE: &[Key] = &[
    string("listen", HIGH_PORT, "The port for clients and masters")
        .or("17210")
        .fixed(),
    string("raftHeartbeatPort", HIGH_PORT, RAFT_BEAT).fixed(),
    string("raftReplicaPort", HIGH_PORT, RAFT_DATA).fixed(),
    string(
        "metadataDir",
        Directory,
        "Its partitions; by default in its home",
    )
    .fixed(),
    string(
        "totalMem",
        Bytes(0),
        "The memory that it may fill, at most the host's less 1 GiB. It is no hard limit",
    )
    .step(256 << 20)
    .after(&["memRatio"]),
    string(
        "memRatio",
        Whole(1, 99),
        "The same as a share of the host's memory. It wins over `totalMem`; with neither, it is 50",
    )
    .unit("%")
    .advised(1, 80),
    string(
        "retainLogs",
        Whole(1, i64::MAX),
        "How many raft log entries are kept",
    )
    .or("40000"),
    number(
        "raftSyncSnapFormatVersion",
        Whole(0, 1),
        "The format of snapshots; adm sets it in an upgrade",
    )
    .or("1")
    .unlisted(),
];

const DATANODE: &[Key] = &[
    key(
        "disks",
        Wire::Array,
        Directories,
        "Its disks, each with its reserve",
    )
    .from("`disks` beside `config`"),
    // It would override `disks`, and with them the marks.
    string("diskPath", Text, "A pattern for disks").from("`disks` beside `config`"),
    string("listen", HIGH_PORT, "The port for clients and masters")
        .or("17310")
        .fixed(),
    string("raftHeartbeat", HIGH_PORT, RAFT_BEAT).fixed(),
    string("raftReplica", HIGH_PORT, RAFT_DATA).fixed(),
    number("mediaType", Media, "The kind of its disks; a zone has one")
        .or("1")
        .fixed()
        .since(5, 0),
    number(
        "diskRdonlySpace",
        Bytes(5 << 30),
        "Kept free on each disk, unless its `reserve` is more",
    )
    .or("5GiB"),
    limit(
        "diskReadIocc",
        "reads",
        "The most reads at once on a disk; 0 is no limit",
    ),
    limit(
        "diskReadIops",
        "reads/s",
        "The most reads on a disk; 0 is no limit",
    ),
    limit(
        "diskReadFlow",
        "bytes/s",
        "The most that is read from a disk; 0 is no limit",
    ),
    limit(
        "diskWriteIocc",
        "writes",
        "The most writes at once on a disk; 0 is no limit",
    ),
    limit(
        "diskWriteIops",
        "writes/s",
        "The most writes on a disk; 0 is no limit",
    ),
    limit(
        "diskWriteFlow",
        "bytes/s",
        "The most that is written to a disk; 0 is no limit",
    ),
    number(
        "diskCurrentLoadDpLimit",
        INT32,
        "The partitions of a disk that load at once",
    )
    .since(3, 2),
    number(
        "diskCurrentStopDpLimit",
        INT32,
        "The partitions of a disk that close at once",
    )
    .since(3, 2),
    flag(
        "enableSmuxConnPool",
        "false",
        "Repair over multiplexed connections",
    ),
];

const OBJECTNODE: &[Key] = &[
    MASTER_ADDR,
    string("listen", ANY_PORT, "The S3 port, on every interface").or("17410"),
    array(
        "domains",
        &[],
        "The domains under which a bucket is a subdomain",
    ),
    array("disabledActions", ACTIONS, "S3 actions that are refused"),
    array(
        "signatureIgnoredActions",
        ACTIONS,
        "S3 actions that need no signature",
    ),
    array(
        "stsNotAllowedActions",
        ACTIONS,
        "S3 actions that temporary credentials may not take",
    )
    .since(3, 2),
    flag(
        "strict",
        "false",
        "Cache no users or volumes; for compatibility tests",
    ),
    flag(
        "disableCreateBucketByS3",
        "false",
        "Refuse to make volumes through S3",
    )
    .since(4, 0),
    flag("enableObjMetaCache", "false", "Cache objects' metadata"),
    key(
        "auditLog",
        Wire::Object,
        Content,
        "Where the S3 audit log goes. It may hold Kafka's or a webhook's credentials",
    )
    .secret()
    .since(4, 0),
];

const LCNODE: &[Key] = &[
    MASTER_ADDR,
    string(
        "listen",
        ANY_PORT,
        "The port on which the masters give it tasks. Its HTTP API is on the next",
    )
    .or("17510"),
    number(
        "lcScanRoutineNumPerTask",
        Whole(1, 500),
        "How many files a task works on at once",
    )
    .or("20"),
    number(
        "lcScanLimitPerSecond",
        Whole(1, i64::MAX),
        "The most files that a task scans in a second; no limit if unset",
    ),
    number(
        "lcNodeTaskCountLimit",
        Whole(1, 20),
        "How many tasks it takes at once",
    )
    .or("1"),
    number(
        "delayDelMinute",
        Whole(1, i64::MAX),
        "How long the old copy of a moved file is kept",
    )
    .unit("minutes")
    .or("1440"),
    flag(
        "useCreateTime",
        "false",
        "Count a file's age from its creation, not from its last access",
    ),
];

const CLIENT: &[Key] = &[
    string("masterAddr", Text, "The masters' addresses").from("the Master manifests"),
    string("volName", Text, "The volume").from("the Mount's `volume`"),
    string("owner", Text, "The volume's owner").from("the Volume's `owner`"),
    string(
        "mountPoint",
        Text,
        "The mount point, as its container sees it",
    )
    .from("the Mount's `path`"),
    key(
        "rdonly",
        Wire::Bool,
        Flag,
        "Whether it is mounted read-only",
    )
    .from("the Mount's `readOnly`"),
    string("profPort", ANY_PORT, "The port of its HTTP API").from("the Mount's `config.listen`"),
    string(
        "listen",
        ANY_PORT,
        "Becomes `profPort`, and tells the clients of one host apart",
    )
    .or("17610"),
    flag(
        "locallyProf",
        "true",
        "Serve its HTTP API on 127.0.0.1 only",
    ),
    string(
        "logDir",
        Directory,
        "Where the client's logs go; by default in its home",
    ),
    string("logLevel", Choice(LEVELS), "How much the client logs").or("error"),
    string(
        "subdir",
        Text,
        "The directory of the volume to mount; its root if unset",
    ),
    flag("writecache", "false", "Let the kernel cache writes"),
    flag(
        "keepcache",
        "false",
        "Keep the kernel's cache of a file when it is opened again",
    ),
    flag(
        "followerRead",
        "false",
        "Also read from replicas that do not lead",
    ),
    flag("enableXattr", "false", "Support extended attributes"),
    flag("enablePosixACL", "false", "Support POSIX ACLs"),
    flag(
        "enableUnixPermission",
        "true",
        "Have the kernel check owners and modes",
    ),
    string(
        "accessKey",
        Text,
        "The access key of a user whose rights it is to have",
    )
    .secret(),
    string("secretKey", Text, "That user's secret key").secret(),
    string(
        "clientKey",
        Password,
        "Its key for masters that demand tickets",
    )
    .after(&["authenticate"]),
    flag("enableAudit", "true", "Log each operation on a file"),
    number("icacheTimeout", COUNT, "How long an inode is cached").unit("s"),
    number("lookupValid", COUNT, "How long the kernel caches a name").unit("s"),
    number("attrValid", COUNT, "How long the kernel caches attributes").unit("s"),
    number(
        "readRate",
        COUNT,
        "The most reads in a second; no limit if unset",
    ),
    number(
        "writeRate",
        COUNT,
        "The most writes in a second; no limit if unset",
    ),
];
