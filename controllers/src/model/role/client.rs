//! The FUSE client, whose mount shows on its host.

use super::{Probe, Profile};
use crate::model::schema::Shape::{Choice, Directory, Flag, Password, Text};
use crate::model::schema::key::{Key, Wire, key};
use crate::model::schema::table::{
    ANY_PORT, COUNT, EXPORTER, LEVELS, count, flag, number, signed, string, switch, text,
};

pub const PROFILE: Profile = Profile {
    name: "client",
    log_folder: "client",
    default_listen: 17610,
    following_ports: &[],
    keys: &[KEYS, EXPORTER, TUNING],
    probe: Probe::Mount,
    ..Profile::DEFAULTS
};

const KEYS: &[Key] = &[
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

/// What few people need to set.
const TUNING: &[Key] = &[
    text(
        "warnLogDir",
        "Where the client's alarm log goes, as its container sees it",
    ),
    signed(
        "enSyncWrite",
        "With 1, write synchronously to a file that is opened for direct I/O",
    ),
    signed(
        "autoInvalData",
        "With 1, drop the kernel's cache of a file that has changed",
    ),
    switch(
        "nearRead",
        "true",
        "Read from the nearest replica, with `followerRead`",
    ),
    switch(
        "maximallyRead",
        "false",
        "Read from any replica when a partition has no quorum",
    )
    .since(5, 1),
    switch(
        "authenticate",
        "false",
        "Get tickets from an AuthNode, which adm does not run",
    ),
    text("ticketHost", "The AuthNodes' addresses"),
    switch("enableHTTPS", "false", "Reach the AuthNodes over HTTPS"),
    text("certFile", "The AuthNodes' certificate"),
    switch("disableDcache", "false", "Cache no directory entries"),
    switch("fsyncOnClose", "true", "Sync a file when it is closed"),
    signed("maxcpus", "The most processors that it uses"),
    signed("reqChanCnt", "The requests that may wait for one file").since(5, 0),
    count(
        "volType",
        "The kind of volume; the masters' word replaces it",
    ),
    text("ebsEndpoint", "The address of BlobStore"),
    text("ebsServerPath", "BlobStore's service path"),
    text("ebsBlockSize", "The size of an object in BlobStore"),
    count("readThreads", "The reads from BlobStore at once"),
    count("writeThreads", "The writes to BlobStore at once"),
    text(
        "bcacheDir",
        "The directory of a block cache, which adm does not run",
    ),
    text(
        "bcacheFilterFiles",
        "The endings of files that stay out of it, joined by `;`",
    ),
    count(
        "bcacheBatchCnt",
        "The inodes that are checked at once for it",
    ),
    count("bcacheCheckIntervalS", "How often they are checked").unit("s"),
    switch(
        "enableBcacheOnlyForNotSSD",
        "false",
        "Use it only for what is not on SSDs",
    )
    .since(5, 0),
    count(
        "metaSendTimeout",
        "How long a request to a metanode is retried",
    )
    .unit("s"),
    count(
        "buffersTotalLimit",
        "The most packet buffers that the client uses",
    ),
    count(
        "buffersChanSize",
        "The packet buffers that are kept for reuse",
    )
    .since(4, 0),
    count(
        "maxStreamerLimit",
        "The most closed files whose state is kept",
    ),
    count(
        "requestTimeout",
        "The deadline of a request from the kernel",
    )
    .unit("s"),
    count("clientOpTimeOut", "The deadline of an operation")
        .unit("s")
        .since(5, 2),
    count(
        "streamRetryTimeout",
        "How long a request to a datanode is retried",
    )
    .unit("s")
    .since(4, 0),
    count("tcpAliveTime", "How long an idle connection is kept")
        .unit("s")
        .since(5, 3),
    text("fileSystemName", "The name that the mount table shows").since(3, 1),
    switch(
        "disableMountSubtype",
        "false",
        "Mount as `fuse`, not as `fuse.cubefs`",
    )
    .since(4, 0),
    count("snapshotReadSeq", "The snapshot to mount").since(4, 0),
    switch("aheadReadEnable", "false", "Read ahead").since(5, 2),
    count("aheadReadTotalMemGB", "The memory for reading ahead")
        .unit("GiB")
        .since(5, 2),
    count(
        "aheadReadBlockTimeOut",
        "How long a block that was read ahead is kept",
    )
    .unit("s")
    .since(5, 2),
    count("aheadReadWindowCnt", "The blocks that are read ahead").since(5, 2),
    count(
        "minReadAheadSize",
        "The smallest file in which it reads ahead",
    )
    .unit("bytes")
    .since(5, 3),
    switch(
        "forceRemoteCache",
        "false",
        "Read only through FlashNodes, which adm does not run",
    )
    .since(5, 2),
    text("debugCluster", "A name for the cluster in its logs").since(5, 3),
    switch(
        "enableAsyncFlush",
        "true",
        "Flush extents in the background",
    )
    .since(5, 3),
    switch("stopWarmMeta", "true", "Load no metadata in advance").since(5, 3),
    count(
        "readDirLimit",
        "The entries that are listed at once when it does",
    )
    .since(5, 3),
    count(
        "maxWarmUpConcurrency",
        "The directories that it loads at once",
    )
    .since(5, 3),
    switch(
        "metaCacheAcceleration",
        "false",
        "Fetch inodes together with their extents, and keep them",
    )
    .since(5, 3),
    count(
        "minimumNlinkReadDir",
        "The entries from which a directory is listed in advance",
    )
    .since(5, 3),
    count("inodeLruLimit", "The most inodes in its cache").since(5, 3),
    count(
        "fuseServeThreads",
        "The threads that take the kernel's requests",
    )
    .since(5, 3),
];
