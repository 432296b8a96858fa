//! The image under test forms a cluster on test hosts, which the `cubefs` module and a client can use.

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
fn a_volume_serves_objects_and_a_mount_that_the_lab_clears_away() {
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

    let guest = cubefs::post(master, "/user/create", &json!({"id": "guest", "type": 3})).unwrap();
    let [access_key, secret_key] =
        ["access_key", "secret_key"].map(|key| guest[key].as_str().unwrap());
    let refusal = Bucket::with_keys(gateway, "rig", "photos", access_key, secret_key)
        .get("small")
        .unwrap_err();
    assert!(refusal.contains("AccessDenied"), "{refusal}");

    mount_on_an_immutable_directory(first, &image.client(), master);
    // Inside the immutable directory, below the mount.
    let hidden = lab
        .dir()
        .join(format!(".hosts/h1/data/mnt/{}", std::process::id()));
    assert!(hidden.exists());
    drop(lab);
    assert!(!hidden.exists());
}

fn mount_on_an_immutable_directory(host: &Host, client: &Image, master: SocketAddr) {
    let config = json!({"mountPoint": "/data/mnt", "volName": "photos", "owner": "rig", "masterAddr": master});
    host.load(client);
    host.sh(&format!(
        "mkdir -p /data/mnt/{}
         echo '{config}' >/data/client.json
         docker run --detach --name client --network host --volume /data:/data:rshared --device /dev/fuse \
             --cap-add SYS_ADMIN --cap-add LINUX_IMMUTABLE --security-opt apparmor=unconfined \
             --entrypoint /bin/sh {} -c 'chattr +i /data/mnt && exec /cfs/bin/cfs-client -f -c /data/client.json'",
        std::process::id(),
        client.name
    ));
    eventually("the mount", PATIENCE, || {
        host.try_sh("docker logs client; grep 'cubefs-photos /data/mnt fuse.cubefs' /proc/mounts; cd /data/mnt; ls")
    });
}
