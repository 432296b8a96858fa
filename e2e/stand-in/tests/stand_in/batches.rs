//! Draining a datanode or a disk a few partitions at a time, with `count`.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Cluster, Process, wait_for};

/// A volume of three data partitions, all on the first datanode, and one spare node.
struct Scene {
    cluster: Cluster,
    spare: Process,
}

impl Scene {
    fn new(disks: &[&str]) -> Self {
        let mut cluster = Cluster::start(1);
        let node = &mut cluster.datanodes[0];
        disks
            .iter()
            .for_each(|disk| fs::create_dir_all(node.path(disk)).unwrap());
        node.config["disks"] = disks.iter().map(|disk| format!("{disk}:0")).collect();
        node.restart();
        let record = format!("/dataNode/get?addr={}", node.addr());
        let restarted = cluster.ask(&record)["ReportTime"].take();
        wait_for("the disks", || {
            let record = cluster.ask(&record);
            record["AllDisks"] == json!(disks) && record["ReportTime"] != restarted
        });
        cluster.create_volume();
        Self {
            spare: cluster.spare(cluster.site.datanode(4)),
            cluster,
        }
    }

    /// `call` is a path and its query, to which the first datanode's address is added.
    fn target(&self, call: &str) -> String {
        let separator = if call.contains('?') { '&' } else { '?' };
        format!("{call}{separator}addr={}", self.cluster.datanodes[0].addr())
    }

    fn code(&self, call: &str) -> u64 {
        self.cluster.code(&self.target(call))
    }

    fn ask(&self, call: &str) -> Value {
        self.cluster.ask(&self.target(call))
    }

    fn record(&self, key: &str) -> Value {
        self.ask("/dataNode/get")[key].take()
    }

    /// The progress that first reads as a success.
    fn success(&self, query: &str) -> Value {
        let mut progress = Value::Null;
        wait_for("the batch to end", || {
            progress = self.ask(query);
            progress["StatusMessage"] == "Success"
        });
        progress
    }
}

const NODE_PROGRESS: &str = "/dataNode/queryDecommissionProgress";
const DISK_PROGRESS: &str = "/disk/queryDecommissionProgress?disk=disk";

#[test]
fn a_node_is_back_in_service_between_batches_and_forgotten_after_the_last() {
    let scene = Scene::new(&["disk"]);
    assert_eq!(scene.code("/dataNode/decommission?count=many"), 2);
    assert_eq!(scene.code("/dataNode/decommission?count=2"), 0);
    let progress = scene.success(NODE_PROGRESS);
    let figures = ["Status", "Progress", "TotalDpCnt", "RemainingDpCnt"].map(|key| &progress[key]);
    assert_eq!(json!(figures), json!([5, "100.00%", 2, 0]));
    assert_eq!(
        scene.record("PersistenceDataPartitionsWithDiskPath"),
        json!([{"PartitionId": 3, "Disk": "disk"}])
    );
    assert_eq!(
        (
            scene.cluster.datanodes[0].list("disk").len(),
            scene.spare.list("disk").len()
        ),
        (1, 2)
    );

    wait_for("the node to reopen", || {
        scene.record("CanAllocPartition") == true
    });
    assert_eq!(scene.code("/admin/setNodeRdOnly?nodeType=2&rdOnly=true"), 0);
    assert_eq!(
        (scene.record("RdOnly"), scene.record("CanAllocPartition")),
        (json!(true), json!(false))
    );

    assert_eq!(scene.code("/dataNode/decommission?count=2"), 0);
    wait_for("the record to go", || scene.code(NODE_PROGRESS) == 12);
    assert_eq!(
        (
            scene.cluster.datanodes[0].list("disk").len(),
            scene.spare.list("disk").len()
        ),
        (0, 3)
    );
}

#[test]
fn disks_that_a_batch_emptied_or_passed_over_stay_disabled_until_a_reset() {
    let scene = Scene::new(&["a", "b", "c"]);
    assert_eq!(scene.code("/dataNode/decommission?count=1"), 0);
    wait_for("the batch", || {
        scene.record("DecommissionSuccessDisk") == json!(["a"])
    });
    wait_for("its end", || scene.record("ToBeOffline") == false);
    assert_eq!(scene.record("PersistenceDataPartitions"), json!([2, 3]));
    assert_eq!(scene.record("DecommissionedDisk"), json!(["a", "b", "c"]));

    assert_eq!(scene.code("/dataNode/resetDecommissionStatus"), 0);
    assert_eq!(scene.ask(NODE_PROGRESS)["StatusMessage"], "Initial");
    assert_eq!(scene.record("DecommissionedDisk"), Value::Null);
    wait_for("the node to reopen", || {
        scene.record("CanAllocPartition") == true
    });
}

#[test]
fn a_disk_stays_disabled_between_batches_and_is_listed_once_empty() {
    let scene = Scene::new(&["disk"]);
    let drain = "/disk/decommission?disk=disk&count=2";
    assert_eq!(scene.code("/disk/decommission?disk=absent"), 1);
    assert_eq!(
        [drain, drain, "/disk/recommission?disk=disk"].map(|call| scene.code(call)),
        [0, 1, 1]
    );
    assert_eq!(scene.success(DISK_PROGRESS)["TotalDpCnt"], 2);
    assert_eq!(scene.record("PersistenceDataPartitions"), json!([3]));
    let lists = || {
        (
            scene.record("DecommissionedDisk"),
            scene.record("DecommissionSuccessDisk"),
        )
    };
    assert_eq!(lists(), (json!(["disk"]), Value::Null));
    assert_eq!(
        (scene.record("AvailableSpace"), scene.record("IsWriteAble")),
        (json!(0), json!(false))
    );

    wait_for("the next batch", || scene.code(drain) == 0);
    assert_eq!(scene.success(DISK_PROGRESS)["TotalDpCnt"], 1);
    wait_for("the listing", || {
        lists() == (json!(["disk"]), json!(["disk"]))
    });
    assert_eq!(scene.ask(NODE_PROGRESS)["StatusMessage"], "Initial");
}

#[test]
fn a_success_left_from_a_batch_forgets_the_node_once_a_disk_drain_empties_it() {
    let scene = Scene::new(&["disk"]);
    assert_eq!(scene.code("/dataNode/decommission?count=1"), 0);
    scene.success(NODE_PROGRESS);
    wait_for("the node to reopen", || {
        scene.record("CanAllocPartition") == true
    });
    assert_eq!(scene.code("/disk/decommission?disk=disk"), 0);
    wait_for("the record to go", || scene.code("/dataNode/get") == 12);
}

#[test]
fn an_empty_node_is_forgotten_by_one_call() {
    let cluster = Cluster::start(1);
    let call = |name: &str| {
        cluster.code(&format!(
            "/dataNode/{name}?count=1&addr={}",
            cluster.datanodes[0].addr()
        ))
    };
    assert_eq!(call("decommission"), 0);
    wait_for("the record to go", || call("get") == 12);
    assert_eq!(call("decommission"), 12);
}
