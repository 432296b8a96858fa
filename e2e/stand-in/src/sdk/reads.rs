//! A read needs one replica. No metanode knows where an object lies, so every datanode is asked.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use super::{Partition, Unavailable, Volume};
use crate::protocol::{Holding, STAMP_BYTES, Search};
use crate::timing::{REPLICA_PATIENCE, SLOW_CALL};
use crate::{http, parallel};

struct Findings<'a> {
    /// By host, and the newest first.
    holdings: Vec<(&'a String, Holding)>,
    /// Whether a replica of every partition answered.
    is_complete: bool,
}

impl Volume {
    /// `None` if nothing of that name was ever written.
    pub fn read(&self, name: u64) -> Result<Option<Vec<u8>>, Unavailable> {
        let partitions = self.current_partitions();
        let mut findings = search(&partitions, name, REPLICA_PATIENCE);
        if !findings.is_complete || findings.newest().is_none() {
            // On a loaded machine a silent node may only be slow.
            findings = search(&partitions, name, SLOW_CALL);
        }
        let Some(newest) = findings.newest() else {
            return findings.is_complete.then_some(None).ok_or(Unavailable);
        };
        let download = |(host, Holding { partition, .. }): &(&String, Holding)| {
            let reply = http::send(
                host,
                "GET",
                &format!("/object?partition={partition}&name={name}"),
                &[],
                SLOW_CALL,
            );
            Some(
                reply
                    .ok()
                    .filter(|reply| reply.status == 200)?
                    .body
                    .get(STAMP_BYTES..)?
                    .to_vec(),
            )
        };
        let mut copies = findings
            .holdings
            .iter()
            .filter(|(_, holding)| holding.stamp == Some(newest));
        copies.find_map(download).map(Some).ok_or(Unavailable)
    }
}

impl Findings<'_> {
    fn newest(&self) -> Option<[u8; STAMP_BYTES]> {
        self.holdings.first()?.1.stamp
    }
}

fn search(partitions: &[Partition], name: u64, patience: Duration) -> Findings<'_> {
    let hosts = Vec::from_iter(BTreeSet::from_iter(
        partitions.iter().flat_map(|partition| &partition.hosts),
    ));
    let question = Search {
        name,
        partitions: partitions.iter().map(|partition| partition.id).collect(),
    };
    let answers = parallel::map(&hosts, |host| {
        http::call::<Vec<Holding>>(host, "/findObject", &question, patience)
    });
    let mut holdings = Vec::new();
    for (host, answer) in hosts.into_iter().zip(answers) {
        holdings.extend(
            answer
                .unwrap_or_default()
                .into_iter()
                .map(|holding| (host, holding)),
        );
    }
    holdings.sort_by_key(|(_, holding)| Reverse(holding.stamp));
    let is_complete = question
        .partitions
        .iter()
        .all(|id| holdings.iter().any(|(_, it)| it.partition == *id));
    Findings {
        holdings,
        is_complete,
    }
}
