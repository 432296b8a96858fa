//! The image under test forms a cluster on test hosts, and the `cubefs` module can use it.

use std::net::SocketAddr;
use std::time::Duration;

use adm_rig::cubefs::{self, Bucket};
use adm_rig::{Host, Image, Lab, eventually};
use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(180);

fn run_server(host: &Host, image: &Image, role: &str, mut config: Value) {
    config["role"] = json!(role);
    config["localIP"] = json!(host.ip());
    config["logDir"] = json!("/data/log");
    host.sh(&format!(
        "mkdir -p /data/log /data/disk /data/wal /data/store
         echo '{config}' >/data/{role}.json
         docker run --detach --name {role} --network host --volume /data:/data \
             --entrypoint /cfs/bin/cfs-server {} -f -c /data/{role}.json",
        image.name
    ));
}

#[test]
fn objects_written_to_a_bucket_read_back() {
    let image = Image::under_test();
    let lab = Lab::start(3);
    let first = lab.host(1);
    let master = SocketAddr::from((first.ip(), 17010));
    let gateway = SocketAddr::from((first.ip(), 17410));

    lab.hosts().iter().for_each(|host| host.load(&image));
    let config = json!({
        "clusterName": "rig", "id": "1", "ip": first.ip(), "listen": "17010",
        "peers": format!("1:{master}"), "walDir": "/data/wal", "storeDir": "/data/store",
    });
    run_server(first, &image, "master", config);
    for host in lab.hosts() {
        let config = json!({
            "listen": "17210", "raftHeartbeatPort": "17230", "raftReplicaPort": "17240",
            "metadataDir": "/data/meta", "raftDir": "/data/meta-raft", "totalMem": "2147483648",
            "zoneName": "z1", "masterAddr": [master],
        });
        run_server(host, &image, "metanode", config);
        let config = json!({
            "listen": "17310", "raftHeartbeat": "17330", "raftReplica": "17340",
            "raftDir": "/data/data-raft", "disks": ["/data/disk:0"], "mediaType": 1,
            "zoneName": "z1", "masterAddr": [master],
        });
        run_server(host, &image, "datanode", config);
    }
    eventually("six writable nodes", PATIENCE, || {
        let cluster = cubefs::get(master, "/admin/getCluster")?;
        let nodes = ["MetaNodes", "DataNodes"].map(|role| cluster[role].as_array());
        let nodes = nodes.into_iter().flatten().flatten();
        let writable = nodes.filter(|node| node["IsWritable"] == true).count();
        (writable == 6).then_some(()).ok_or(cluster.to_string())
    });
    let config = json!({"listen": "17410", "masterAddr": [master]});
    run_server(first, &image, "objectnode", config);

    let bucket = Bucket::create(master, gateway, "rig", "z1", "photos").unwrap();
    let large: Vec<u8> = (0..2_000_000u32).map(|n| (n % 251) as u8).collect();
    eventually("a first write", PATIENCE, || bucket.put("small", b"hi\n"));
    bucket.put("nested/large", &large).unwrap();
    assert_eq!(bucket.get("small").unwrap(), b"hi\n");
    assert!(bucket.get("nested/large").unwrap() == large);
    assert!(bucket.get("absent").unwrap_err().contains("NoSuchKey"));
    let unknown = cubefs::get(master, "/admin/getVol?name=absent").unwrap_err();
    assert!(unknown.contains(r#""code":7"#), "{unknown}");
}
