//! What the gateway knows from the masters. Old answers keep it working while they have no leader.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::errors::{INTERNAL, NO_BUCKET, S3Error};
use crate::master_client::{MasterClient, MasterError};
use crate::protocol::User;
use crate::timing::GATEWAY_CACHE;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Bucket {
    pub name: String,
    /// As first seen. Like CubeFS, the gateway misses a transfer until it restarts.
    pub owner: String,
    pub create_time: String,
    status: u8,
}

#[derive(Deserialize)]
pub struct Partition {
    #[serde(rename = "PartitionID")]
    pub id: u64,
    #[serde(rename = "Hosts")]
    pub hosts: Vec<String>,
}

pub struct Directory {
    masters: MasterClient,
    /// Whether users are looked up for every request.
    strict: bool,
    /// By request. A refusal is null.
    answers: Mutex<BTreeMap<String, (Instant, Value)>>,
    /// By name and time of creation.
    first_owners: Mutex<BTreeMap<[String; 2], String>>,
}

impl Directory {
    pub fn new(masters: MasterClient, strict: bool) -> Self {
        Self { masters, strict, answers: Mutex::default(), first_owners: Mutex::default() }
    }

    pub fn user(&self, access_key: &str) -> Result<Option<User>, S3Error> {
        let access_key: String = form_urlencoded::byte_serialize(access_key.as_bytes()).collect();
        self.ask(format!("/user/akInfo?ak={access_key}"), if self.strict { Duration::ZERO } else { GATEWAY_CACHE })
    }

    /// A volume that is marked as deleted is no bucket.
    pub fn bucket(&self, name: &str) -> Result<Bucket, S3Error> {
        let bucket: Option<Bucket> = self.ask(format!("/admin/getVol?name={name}"), GATEWAY_CACHE)?;
        let bucket = bucket.filter(|bucket| bucket.status == 0).ok_or(NO_BUCKET)?;
        let key = [bucket.name.clone(), bucket.create_time.clone()];
        let owner = self.first_owners.lock().unwrap().entry(key).or_insert(bucket.owner).clone();
        Ok(Bucket { owner, ..bucket })
    }

    pub fn partitions(&self, volume: &str) -> Result<Vec<Partition>, S3Error> {
        let view: Value = self.ask(format!("/client/partitions?name={volume}"), Duration::ZERO)?;
        Option::deserialize(&view["DataPartitions"]).or(Err(INTERNAL))?.ok_or(NO_BUCKET)
    }

    fn ask<T: DeserializeOwned>(&self, target: String, max_age: Duration) -> Result<T, S3Error> {
        let known = self.answers.lock().unwrap().get(&target).cloned();
        let answer = match known {
            Some((time, answer)) if time.elapsed() < max_age => answer,
            _ => match self.masters.get(&target) {
                Err(MasterError::Unavailable(_)) => known.ok_or(INTERNAL)?.1,
                reply => {
                    let answer = reply.unwrap_or_default();
                    self.answers.lock().unwrap().insert(target, (Instant::now(), answer.clone()));
                    answer
                }
            },
        };
        T::deserialize(answer).or(Err(INTERNAL))
    }
}
