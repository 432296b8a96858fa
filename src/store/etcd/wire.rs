//! The fields of etcd's `rpc.proto` and `kv.proto` that adm uses, declared here so that building needs no protoc.
//!
//! A `oneof` is written as optional fields, which is the same on the wire.

use prost::Message;

/// A request, with the method that takes it.
pub trait Request: Message + Clone + 'static {
    const PATH: &str;
    type Reply: Message + Default + 'static;
}

macro_rules! methods {
    ($($path:literal: $request:ty => $reply:ty,)*) => {$(
        impl Request for $request {
            const PATH: &str = concat!("/etcdserverpb.", $path);
            type Reply = $reply;
        }
    )*};
}

methods! {
    "KV/Txn": Txn => TxnReply,
    "KV/Compact": Compact => (),
    "Watch/Watch": Watch => WatchReply,
    "Lease/LeaseGrant": Grant => (),
    "Lease/LeaseRevoke": Revoke => (),
    "Lease/LeaseKeepAlive": KeepAlive => KeepAliveReply,
    "Auth/Authenticate": Authenticate => AuthenticateReply,
    "Maintenance/Status": Status => StatusReply,
}

#[derive(Clone, Message)]
pub struct Header {
    #[prost(int64, tag = 3)]
    pub revision: i64,
}

#[derive(Clone, Message)]
pub struct KeyValue {
    #[prost(bytes = "vec", tag = 1)]
    pub key: Vec<u8>,
    #[prost(int64, tag = 2)]
    pub create_revision: i64,
    #[prost(int64, tag = 3)]
    pub mod_revision: i64,
    #[prost(bytes = "vec", tag = 5)]
    pub value: Vec<u8>,
    #[prost(int64, tag = 6)]
    pub lease: i64,
}

/// The keys from `key` up to `end`, or without an `end` that one key. It is also a `DeleteRangeRequest`.
#[derive(Clone, Message)]
pub struct Span {
    #[prost(bytes = "vec", tag = 1)]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = 2)]
    pub end: Vec<u8>,
}

impl Span {
    pub fn one(key: &str) -> Self {
        Self::between(key, "")
    }

    pub fn between(key: &str, end: &str) -> Self {
        Self {
            key: key.into(),
            end: end.into(),
        }
    }

    pub fn under(prefix: &str) -> Self {
        // No byte of UTF-8 is as high.
        Self {
            key: prefix.into(),
            end: [prefix.as_bytes(), &[0xff]].concat(),
        }
    }
}

#[derive(Clone, Message)]
pub struct Range {
    #[prost(bytes = "vec", tag = 1)]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = 2)]
    pub end: Vec<u8>,
    #[prost(int64, tag = 3)]
    pub limit: i64,
    #[prost(int64, tag = 4)]
    pub revision: i64,
    #[prost(bool, tag = 8)]
    pub keys_only: bool,
}

#[derive(Clone, Message)]
pub struct RangeReply {
    #[prost(message, repeated, tag = 2)]
    pub found: Vec<KeyValue>,
    #[prost(bool, tag = 3)]
    pub more: bool,
}

#[derive(Clone, Message)]
pub struct Put {
    #[prost(bytes = "vec", tag = 1)]
    key: Vec<u8>,
    #[prost(bytes = "vec", tag = 2)]
    value: Vec<u8>,
    #[prost(int64, tag = 3)]
    lease: i64,
}

#[derive(Clone, Message)]
pub struct Op {
    #[prost(message, optional, tag = 1)]
    range: Option<Range>,
    #[prost(message, optional, tag = 2)]
    put: Option<Put>,
    #[prost(message, optional, tag = 3)]
    delete: Option<Span>,
}

impl Op {
    pub fn range(range: Range) -> Self {
        Self {
            range: Some(range),
            ..Self::default()
        }
    }

    pub fn get(key: &str) -> Self {
        Self::range(Range {
            key: key.into(),
            ..Range::default()
        })
    }

    pub fn put(key: &str, value: impl Into<Vec<u8>>) -> Self {
        Self::put_leased(key, value, 0)
    }

    pub fn put_leased(key: &str, value: impl Into<Vec<u8>>, lease: i64) -> Self {
        Self {
            put: Some(Put {
                key: key.into(),
                value: value.into(),
                lease,
            }),
            ..Self::default()
        }
    }

    pub fn delete(span: Span) -> Self {
        Self {
            delete: Some(span),
            ..Self::default()
        }
    }
}

#[derive(Clone, Message)]
pub struct OpReply {
    #[prost(message, optional, tag = 1)]
    range: Option<RangeReply>,
}

/// A test for equality. Both revisions of a key that does not exist are 0.
#[derive(Clone, Message)]
pub struct Compare {
    #[prost(int32, tag = 2)]
    target: i32,
    #[prost(bytes = "vec", tag = 3)]
    key: Vec<u8>,
    #[prost(int64, optional, tag = 5)]
    create_revision: Option<i64>,
    #[prost(int64, optional, tag = 6)]
    mod_revision: Option<i64>,
}

impl Compare {
    pub fn created_at(key: &str, revision: i64) -> Self {
        Self {
            target: 1,
            key: key.into(),
            create_revision: Some(revision),
            mod_revision: None,
        }
    }

    pub fn changed_at(key: &str, revision: i64) -> Self {
        Self {
            target: 2,
            key: key.into(),
            create_revision: None,
            mod_revision: Some(revision),
        }
    }
}

#[derive(Clone, Message)]
pub struct Txn {
    #[prost(message, repeated, tag = 1)]
    pub when: Vec<Compare>,
    #[prost(message, repeated, tag = 2)]
    pub then: Vec<Op>,
    #[prost(message, repeated, tag = 3)]
    pub otherwise: Vec<Op>,
}

impl Txn {
    pub fn of(ops: impl Into<Vec<Op>>) -> Self {
        Self {
            then: ops.into(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Message)]
pub struct TxnReply {
    #[prost(message, required, tag = 1)]
    pub header: Header,
    #[prost(bool, tag = 2)]
    pub succeeded: bool,
    #[prost(message, repeated, tag = 3)]
    replies: Vec<OpReply>,
}

impl TxnReply {
    pub fn get(&self, key: &str) -> Option<&KeyValue> {
        let mut found = self
            .replies
            .iter()
            .flat_map(|reply| &reply.range)
            .flat_map(|range| &range.found);
        found.find(|found| found.key == key.as_bytes())
    }

    /// 0 if it was not found.
    pub fn changed_at(&self, key: &str) -> i64 {
        self.get(key).map_or(0, |found| found.mod_revision)
    }

    pub fn take_last_range(&mut self) -> RangeReply {
        self.replies
            .pop()
            .and_then(|reply| reply.range)
            .unwrap_or_default()
    }
}

#[derive(Clone, Message)]
pub struct Compact {
    #[prost(int64, tag = 1)]
    pub revision: i64,
}

#[derive(Clone, Message)]
pub struct Watch {
    #[prost(message, required, tag = 1)]
    pub create: WatchCreate,
}

#[derive(Clone, Message)]
pub struct WatchCreate {
    #[prost(bytes = "vec", tag = 1)]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = 2)]
    pub end: Vec<u8>,
    #[prost(int64, tag = 3)]
    pub start_revision: i64,
}

#[derive(Clone, Message)]
pub struct WatchReply {
    #[prost(bool, tag = 4)]
    pub canceled: bool,
    #[prost(message, repeated, tag = 11)]
    pub events: Vec<()>,
}

#[derive(Clone, Message)]
pub struct Grant {
    #[prost(uint64, tag = 1)]
    pub seconds: u64,
    #[prost(int64, tag = 2)]
    pub lease: i64,
}

#[derive(Clone, Message)]
pub struct Revoke {
    #[prost(int64, tag = 1)]
    pub lease: i64,
}

#[derive(Clone, Message)]
pub struct KeepAlive {
    #[prost(int64, tag = 1)]
    pub lease: i64,
}

#[derive(Clone, Message)]
pub struct KeepAliveReply {
    /// 0 if the lease is gone.
    #[prost(int64, tag = 3)]
    pub seconds: i64,
}

#[derive(Clone, Message)]
pub struct Authenticate {
    #[prost(string, tag = 1)]
    pub user: String,
    #[prost(string, tag = 2)]
    pub password: String,
}

#[derive(Clone, Message)]
pub struct AuthenticateReply {
    #[prost(string, tag = 2)]
    pub token: String,
}

#[derive(Clone, Message)]
pub struct Status {}

#[derive(Clone, Message)]
pub struct StatusReply {
    #[prost(message, required, tag = 1)]
    pub header: Header,
    #[prost(uint64, tag = 9)]
    pub bytes_in_use: u64,
}
