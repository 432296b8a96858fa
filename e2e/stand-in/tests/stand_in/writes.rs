//! What an S3 client sees while datanodes are down.

use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Cluster, Process, s3, wait_for};

/// A little over the clients' refresh.
const REFRESH: Duration = Duration::from_secs(4);

struct Scene {
    cluster: Cluster,
    gateway: Process,
    owner: Value,
}

impl Scene {
    /// With four datanodes, a fourth partition makes one that avoids each.
    fn new(datanodes: u8) -> Self {
        let mut cluster = Cluster::start(1);
        let spares =
            Vec::from_iter((4..=datanodes).map(|host| cluster.spare(cluster.site.datanode(host))));
        cluster.datanodes.extend(spares);
        cluster.create_volume();
        assert_eq!(cluster.code("/dataPartition/create?name=vol1&count=1"), 0);
        wait_for("four partitions", || {
            cluster.writable_partitions().len() == 4
        });
        Self {
            gateway: cluster.gateway(),
            owner: cluster.user("team_a"),
            cluster,
        }
    }

    fn call(&self, method: &str, body: &str) -> (u16, String) {
        s3(&self.gateway, &self.owner, method, "/vol1/a", body)
    }

    fn put(&self, text: &str) -> u16 {
        self.call("PUT", text).0
    }

    fn restart(&mut self, datanode: usize) {
        self.cluster.datanodes[datanode].restart();
        let addr = self.cluster.datanodes[datanode].addr();
        wait_for("the datanode", || {
            std::net::TcpStream::connect(&addr).is_ok()
        });
    }

    fn list_buckets(&self) {
        assert!(
            s3(&self.gateway, &self.owner, "GET", "/", "")
                .1
                .contains("vol1")
        );
    }
}

#[test]
fn a_write_needs_every_replica_and_a_read_needs_one() {
    let mut scene = Scene::new(3);
    assert_eq!(scene.put("old"), 200);
    scene.cluster.datanodes[0].kill();
    assert_eq!([(); 6].map(|()| scene.put("new")), [500; 6]);
    assert_eq!(
        s3(&scene.gateway, &scene.owner, "PUT", "/vol1/empty", "").0,
        200
    );
    scene.cluster.datanodes[1].kill();
    assert_eq!(scene.call("GET", ""), (200, "old".to_owned()));
    scene.cluster.datanodes[2].kill();
    assert_eq!(scene.call("GET", "").0, 500);
    (0..3).for_each(|node| scene.restart(node));
    assert_eq!(scene.put("new"), 200);
}

#[test]
fn a_second_stop_fails_writes_unless_a_refresh_came_between() {
    let mut scene = Scene::new(4);
    scene.list_buckets();
    let stop_and_write = |scene: &mut Scene, node: usize| {
        scene.cluster.datanodes[node].kill();
        // Enough to try, and so to drop, every partition on that node.
        (0..30).for_each(|number| assert_eq!(scene.put(&number.to_string()), 200));
    };
    stop_and_write(&mut scene, 0);
    scene.restart(0);
    wait_for("four partitions", || {
        scene.cluster.writable_partitions().len() == 4
    });
    thread::sleep(REFRESH);
    stop_and_write(&mut scene, 1);
    assert_eq!(
        s3(&scene.cluster.gateway(), &scene.owner, "GET", "/vol1/a", ""),
        (200, "29".to_owned())
    );

    // The flag keeps a refresh from bringing back the node's partitions, however slow this test is.
    scene
        .cluster
        .set_read_only(&scene.cluster.datanodes[1], true);
    (0..30).for_each(|_| assert_eq!(scene.put("text"), 200));
    scene.restart(1);
    scene.cluster.datanodes[2].kill();
    assert_eq!(scene.put("text"), 500);
}

#[test]
fn a_volume_loaded_with_nothing_writable_refuses_writes_until_a_refresh_finds_some() {
    let mut scene = Scene::new(3);
    let set_read_only = |scene: &Scene, read_only| {
        scene
            .cluster
            .set_read_only(&scene.cluster.datanodes[0], read_only)
    };
    // A refresh may fall just after the flag is cleared, but not each time.
    let was_refused = (0..5).any(|_| {
        scene.gateway = scene.cluster.gateway();
        set_read_only(&scene, true);
        scene.list_buckets();
        set_read_only(&scene, false);
        scene.put("text") == 500
    });
    assert!(was_refused);
    wait_for("the refresh", || scene.put("text") == 200);

    // A later list with none is ignored, and the node itself takes writes.
    set_read_only(&scene, true);
    thread::sleep(REFRESH);
    assert_eq!(scene.put("text"), 200);
}

#[test]
fn partitions_made_to_avoid_a_node_carry_the_writes_once_clients_know_them() {
    let mut scene = Scene::new(3);
    assert_eq!(scene.put("old"), 200);
    let _spare = scene.cluster.spare(scene.cluster.site.datanode(4));
    scene
        .cluster
        .set_read_only(&scene.cluster.datanodes[0], true);
    assert_eq!(
        scene
            .cluster
            .code("/dataPartition/create?name=vol1&count=2"),
        0
    );
    wait_for("the new partitions", || {
        scene.cluster.writable_partitions().len() == 2
    });
    thread::sleep(REFRESH);
    scene.cluster.datanodes[0].kill();
    assert_eq!([(); 6].map(|()| scene.put("new")), [200; 6]);
    assert_eq!(scene.call("GET", ""), (200, "new".to_owned()));
    assert_eq!(
        [scene.call("DELETE", "").0, scene.call("GET", "").0],
        [204, 404]
    );
}

#[test]
fn a_silent_node_is_passed_over() {
    let scene = Scene::new(4);
    scene.list_buckets();
    scene.cluster.datanodes[0].signal(Signal::STOP);
    assert_eq!([(); 6].map(|()| scene.put("text")), [200; 6]);
    assert_eq!(scene.call("GET", ""), (200, "text".to_owned()));
}

#[test]
fn a_node_that_is_only_slow_fails_no_write() {
    let scene = Scene::new(3);
    scene.list_buckets();
    scene.cluster.datanodes[0].signal(Signal::STOP);
    thread::scope(|scope| {
        let write = scope.spawn(|| scene.put("text"));
        // Longer than one try on each of the partitions.
        thread::sleep(Duration::from_secs(5));
        scene.cluster.datanodes[0].signal(Signal::CONT);
        assert_eq!(write.join().unwrap(), 200);
    });
}
