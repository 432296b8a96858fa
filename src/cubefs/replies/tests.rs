//! Reads replies that were recorded from CubeFS v3.5.3.

use serde_json::json;

use super::*;

/// `edit` changes the reply's `data`, for the states that have no recording.
fn edited<T: DeserializeOwned>(name: &str, edit: impl FnOnce(&mut Json)) -> Result<T, Error> {
    let path = format!("{}/e2e/stand-in/replies/{name}.json", env!("CARGO_MANIFEST_DIR"));
    let mut recording: Json = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    if let Some(data) = recording["body"].get_mut("data") {
        edit(data);
    }
    let body = recording["body"].as_str().map_or_else(|| recording["body"].to_string(), Into::into);
    unwrap(serde_json::from_value(recording["status"].take()).unwrap(), body.as_bytes())
}

fn recorded<T: DeserializeOwned>(name: &str) -> Result<T, Error> {
    edited(name, |_| {})
}

fn with<T: DeserializeOwned>(name: &str, key: &str, value: Json) -> T {
    edited(name, |data| *data.get_mut(key).unwrap() = value).unwrap()
}

#[test]
fn a_failure_is_never_read_as_an_empty_answer() {
    assert!(matches!(recorded::<Node>("dataNode-unknown"), Err(Error::Refused { code: 12, .. })));
    assert!(matches!(recorded::<Node>("metaNode-unknown"), Err(Error::Refused { code: 13, .. })));
    assert!(matches!(recorded::<Cluster>("no-leader"), Err(Error::Http { status: 400, body }) if body == "no leader"));
    assert!(matches!(unwrap::<Cluster>(200, b"<html>"), Err(Error::Unreadable(_))));
    assert!(matches!(recorded::<Diagnosis>("getIp"), Err(Error::Unreadable(_))));
    let unlisted =
        edited::<Node>("dataNode", |data| drop(data.as_object_mut().unwrap().remove("PersistenceDataPartitions")));
    assert!(matches!(unlisted, Err(Error::Unreadable(_))));
}

#[test]
fn the_cluster_has_a_name_a_leader_and_volumes() {
    let master = |last| InstanceKey { role: Role::Master, ip: [10, 78, 0, last].into(), listen: 17010 };
    let view = recorded::<Cluster>("getCluster").unwrap().view(master(12));
    assert_eq!(
        (view.name.as_str(), view.via, view.leader, view.has_volumes),
        ("demo", master(12), Some(master(11)), true)
    );
    assert!(!with::<Cluster>("getCluster", "VolStatInfo", Json::Null).view(master(12)).has_volumes);
    assert_eq!(with::<Cluster>("getCluster", "LeaderAddr", json!("")).view(master(12)).leader, None);
    assert_eq!(recorded::<GetIp>("getIp").unwrap().cluster.as_str(), "demo");
}

#[test]
fn a_partition_is_unwell_without_a_leader_or_a_replica_or_while_it_is_repaired() {
    // In the first, the replicas of a partition differ in their number of files, which is routine.
    for (name, unwell) in [("dataDiagnose", &[][..]), ("metaDiagnose", &[]), ("dataDiagnose-node-down", &[1, 2, 3])] {
        assert_eq!(Vec::from_iter(recorded::<Diagnosis>(name).unwrap().unwell()), unwell, "{name}");
    }
    for (name, key, value) in [
        ("dataDiagnose", "CorruptDataPartitionIDs", json!([7])),
        ("dataDiagnose", "LackReplicaDataPartitionIDs", json!([7])),
        ("dataDiagnose", "BadReplicaDataPartitionIDs", json!([7])),
        ("dataDiagnose", "BadDataPartitionInfos", json!([{"Path": "a", "PartitionInfos": [{"PartitionID": 7}]}])),
        ("metaDiagnose", "CorruptMetaPartitionIDs", json!([7])),
        ("metaDiagnose", "LackReplicaMetaPartitionIDs", json!([7])),
        ("metaDiagnose", "BadReplicaMetaPartitionIDs", json!([7])),
        ("metaDiagnose", "BadMetaPartitionIDs", json!([{"Path": "a", "PartitionIDs": [7]}])),
    ] {
        assert_eq!(with::<Diagnosis>(name, key, value).unwell(), [7].into(), "{key}");
        assert_eq!(with::<Diagnosis>(name, key, Json::Null).unwell(), [].into(), "{key}");
    }
}

#[test]
fn a_node_has_the_standing_that_the_masters_give_it() {
    for (name, id, up, heard, partitions) in [
        ("dataNode", 3, true, "2026-12-25T16:43:42.432596711Z", &[1, 2, 3][..]),
        ("dataNode-down", 3, false, "2026-12-25T16:43:42.432596711Z", &[1, 2, 3]),
        ("metaNode", 2, true, "2026-12-25T16:43:42.139608096Z", &[1, 3]),
    ] {
        let node = Standing::from(recorded::<Node>(name).unwrap());
        assert_eq!((node.id, node.active, node.writable, node.heard.as_deref()), (id, up, up, Some(heard)), "{name}");
        assert_eq!((Vec::from_iter(node.partitions), node.bad_disks), (partitions.into(), vec![]), "{name}");
    }
    for key in ["BadDisks", "LostDisks"] {
        assert_eq!(Standing::from(with::<Node>("dataNode", key, json!(["/disk"]))).bad_disks, ["/disk"]);
    }
}

#[test]
fn a_master_is_active_on_the_word_of_raft() {
    let raft = recorded::<Raft>("raftStatus-master2-down").unwrap();
    let word = |id| raft.member(id).map(|(standing, _)| (standing.active, standing.heard.is_some()));
    assert_eq!([1, 2, 3, 4].map(word), [Some((true, false)), Some((false, true)), Some((true, true)), None]);

    let progress = |key: &str, value| {
        let raft = edited::<Raft>("raftStatus", |data| data["Replicas"]["2"][key] = value).unwrap();
        raft.member(2).unwrap().1.map(|progress| (progress.applied, progress.leader_commit))
    };
    assert_eq!(progress("Match", json!(40)), Some((40, 55)));
    assert_eq!(progress("Snapshoting", json!(true)), None);
}

#[test]
fn a_replica_counts_only_while_it_runs_with_a_leader() {
    let (data, meta) = ("local-datanode-raftStatus", "local-metanode-getRaftStatus");
    assert_eq!(recorded::<Raft>(data).unwrap().replica(), Some(Replica { leader: 5, commit: 1, applied: 1 }));
    assert_eq!(
        with::<Raft>(meta, "Applied", json!(90)).replica(),
        Some(Replica { leader: 4, commit: 99, applied: 90 })
    );
    for (key, value) in [("Leader", json!(0)), ("Stopped", json!(true)), ("RestoringSnapshot", json!(true))] {
        assert_eq!(with::<Raft>(data, key, value).replica(), None, "{key}");
    }
}

#[test]
fn a_node_lists_its_partitions_with_their_replicas() {
    let data = recorded::<DataPartitions>("local-datanode-partitions").unwrap();
    assert_eq!(replica_counts(data.partitions), [(1, 3), (2, 3), (3, 3)].into());
    let meta = recorded::<BTreeMap<String, Partition>>("local-metanode-getPartitions").unwrap();
    assert_eq!(replica_counts(meta.into_values()), [(1, 3), (3, 3)].into());
    assert!(with::<DataPartitions>("local-datanode-partitions", "partitions", Json::Null).partitions.is_empty());
}
