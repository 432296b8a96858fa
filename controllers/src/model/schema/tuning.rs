//! The rest of the key table: what CubeFS reads, and few people need to set.

use super::key::Key;
use super::shape::Shape::{self, Fraction, Text, Whole};
use super::table::{COUNT, INT32, flag, number, string};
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
    shared.iter().chain(own)
}

const fn text(name: &'static str, about: &'static str) -> Key {
    string(name, Text, about).or_empty().unlisted()
}

/// A number that CubeFS reads only in quotes.
const fn quoted(name: &'static str, shape: Shape, about: &'static str) -> Key {
    string(name, shape, about).unlisted()
}

const fn count(name: &'static str, about: &'static str) -> Key {
    number(name, COUNT, about).unlisted()
}

const fn small(name: &'static str, about: &'static str) -> Key {
    number(name, INT32, about).unlisted()
}

/// A number for which -1 has a meaning.
const fn signed(name: &'static str, about: &'static str) -> Key {
    number(name, Whole(-1, i64::MAX), about).unlisted()
}

const fn switch(name: &'static str, default: &'static str, about: &'static str) -> Key {
    flag(name, default, about).unlisted()
}

const HTTP_POOL: Key = count(
    "httpPoolSize",
    "The connections that it keeps to the masters",
)
.since(4, 0);

const MASTER: &[Key] = &[
    text(
        "bStoreAddr",
        "The address of BlobStore, which adm does not run",
    ),
    text("ebsAddr", "The older name of `bStoreAddr`"),
    text("bStoreServicePath", "BlobStore's service path"),
    text("ebsServicePath", "The older name of `bStoreServicePath`"),
    quoted(
        "missingDataPartitionInterval",
        COUNT,
        "How long a data replica may be missing before an alarm",
    )
    .unit("s"),
    quoted(
        "dpNoLeaderReportIntervalSec",
        COUNT,
        "How long a data partition may lack a leader unreported",
    )
    .unit("s"),
    quoted(
        "mpNoLeaderReportIntervalSec",
        COUNT,
        "How long a meta partition may lack a leader unreported",
    )
    .unit("s"),
    quoted(
        "numberOfDataPartitionsToLoad",
        COUNT,
        "The partitions whose files are compared at once; 40 at least",
    ),
    quoted(
        "secondsToFreeDataPartitionAfterLoad",
        COUNT,
        "How long the result of that is kept",
    )
    .unit("s"),
    small("raftRecvBufSize", "The length of raft's receive queue"),
    quoted(
        "maxQuotaNumPerVol",
        COUNT,
        "The most directory quotas in a volume",
    ),
    text(
        "monitorPushAddr",
        "The push gateway that clients are told of",
    )
    .since(3, 1),
    text("authNodeHost", "The AuthNodes' addresses").since(4, 0),
    switch(
        "authNodeEnableHTTPS",
        "false",
        "Reach the AuthNodes over HTTPS",
    )
    .since(4, 0),
    text("authNodeCertFile", "The AuthNodes' certificate").since(4, 0),
    count(
        "httpReversePoolSize",
        "The connections that a follower keeps to the leader",
    )
    .since(4, 0),
    HTTP_POOL,
    quoted(
        "intervalToScanS3Expiration",
        COUNT,
        "How often lifecycle rules run; read by 3.4 only",
    )
    .unit("s")
    .since(4, 0),
    small(
        "startLcScanTime",
        "The hour, from 1 to 14, at which lifecycle rules run",
    )
    .since(5, 0),
    quoted(
        "metaNodeMemoryHighPer",
        Fraction,
        "The share of its memory above which a metanode is relieved",
    )
    .since(5, 1),
    quoted(
        "metaNodeMemoryLowPer",
        Fraction,
        "The share below which it takes others' partitions",
    )
    .since(5, 1),
    switch(
        "autoMetaPartitionMigrate",
        "false",
        "Balance meta partitions unasked",
    )
    .since(5, 1),
    small(
        "maxWritableDataPartitionCnt",
        "The writable partitions of a volume beyond which none is added",
    )
    .since(5, 2),
];

const NODES: &[Key] = &[
    small(
        "smuxMaxBuffer",
        "The receive buffer of a multiplexed connection",
    )
    .unit("bytes"),
    small("smuxMaxConn", "The multiplexed connections to each peer"),
    small("smuxStreamPerConn", "The streams in each of them"),
    HTTP_POOL,
    switch(
        "enableGcTimer",
        "false",
        "Give memory back to the host at intervals",
    )
    .since(4, 0),
    quoted(
        "gcRecyclePercent",
        Fraction,
        "The share of memory in use above which that is done",
    )
    .since(5, 1),
];

const METANODE: &[Key] = &[
    count("deleteBatchCount", "The inodes that are deleted at once"),
    switch("qosEnable", "true", "Limit the rate of directory listings").since(5, 2),
    small("readDirIops", "The most directory listings")
        .unit("listings/s")
        .since(5, 2),
];

const DATANODE: &[Key] = &[
    signed(
        "metricsDegrade",
        "Measure one request in this many; 0 is all, and -1 none",
    ),
    small(
        "sumxTotalStream",
        "The most multiplexed streams. The misspelling is CubeFS's",
    ),
    switch(
        "diskQosEnable",
        "true",
        "Apply the limits on reads and writes",
    ),
    switch(
        "diskLoadDpAllowDelay",
        "false",
        "Load partitions after the start; read by 3.3.2 only",
    )
    .since(3, 2),
    switch(
        "enableDiskReadRepairExtentLimit",
        "false",
        "Read one extent at a time for repairs",
    )
    .since(3, 2),
    count(
        "diskUnavailablePartitionErrorCount",
        "The partitions with errors that make a disk bad",
    )
    .since(4, 0),
    count(
        "diskUnavailableErrorCount",
        "The errors that make a disk bad",
    )
    .since(5, 2),
    small("cacheCap", "The extents that a partition keeps open").since(5, 0),
    small("extentCacheTtlByMin", "How long an extent is kept open")
        .unit("min")
        .since(5, 2),
    switch(
        "diskAsyncQosEnable",
        "true",
        "Apply the limits on background reads and writes",
    )
    .since(5, 2),
    small(
        "diskAsyncReadIocc",
        "The most background reads at once on a disk",
    )
    .since(5, 2),
    small("diskAsyncReadIops", "The most background reads on a disk")
        .unit("reads/s")
        .since(5, 2),
    small(
        "diskAsyncReadFlow",
        "The most that is read in the background",
    )
    .unit("bytes/s")
    .since(5, 2),
    small(
        "diskAsyncWriteIocc",
        "The most background writes at once on a disk",
    )
    .since(5, 2),
    small("diskAsyncWriteIops", "The most background writes on a disk")
        .unit("writes/s")
        .since(5, 2),
    small(
        "diskAsyncWriteFlow",
        "The most that is written in the background",
    )
    .unit("bytes/s")
    .since(5, 2),
    small("diskDeleteIocc", "The most deletions at once on a disk").since(5, 2),
    small("diskDeleteIops", "The most deletions on a disk")
        .unit("deletions/s")
        .since(5, 2),
    small("diskDeleteFlow", "The most that is deleted from a disk")
        .unit("bytes/s")
        .since(5, 2),
];

const OBJECTNODE: &[Key] = &[
    count(
        "cacheRefreshInterval",
        "What 3.3 calls `cacheRefreshIntervalSec`",
    )
    .unit("s"),
    count(
        "cacheRefreshIntervalSec",
        "How long objects' metadata is cached",
    )
    .unit("s")
    .since(4, 0),
    count("maxDentryCacheNum", "The most names in that cache"),
    count("maxInodeAttrCacheNum", "The most attributes in that cache"),
    switch(
        "enableBcache",
        "false",
        "Use a block cache on the host, which adm does not run",
    ),
    small("bStoreWriteThreads", "The writes to BlobStore at once"),
    small("bStoreReadThreads", "The reads from BlobStore at once"),
    HTTP_POOL,
    small(
        "s3QoSRefreshIntervalSec",
        "How often the S3 rate limits are fetched",
    )
    .unit("s")
    .since(4, 0),
];

const LCNODE: &[Key] = &[
    quoted(
        "batchExpirationGetNum",
        COUNT,
        "The inodes that are looked up at once; read by 3.4 only",
    ),
    quoted(
        "scanCheckInterval",
        COUNT,
        "How often a task is checked for its end",
    )
    .unit("s"),
    quoted(
        "snapshotRoutineNumPerTask",
        INT32,
        "How many files the deletion of a snapshot works on at once",
    ),
    small(
        "simpleQueueInitCapacity",
        "The first size of a task's queue",
    )
    .since(5, 0),
];

const CLIENT: &[Key] = &[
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
