//! Users and volumes on the masters.

use serde_json::json;

use crate::harness::{AUTH_KEY, Cluster, wait_for};

#[test]
fn users_keep_their_keys_and_volumes_through_a_change_of_leader() {
    let cluster = Cluster::start(3);
    cluster.lead_from(1);
    cluster.wait_until_writable();
    cluster.create_volume();
    let code = |route: &str, body| cluster.post(&format!("/user/{route}"), body)["code"].clone();
    let key = "EXAMPLEaccess002";
    assert_eq!(
        code(
            "create",
            json!({"id": "bob", "type": 3, "ak": key, "description": "mine"})
        ),
        0
    );
    assert_eq!(
        code("create", json!({"id": "eve", "type": 3, "ak": key})),
        0
    );
    assert_ne!(cluster.user("eve")["access_key"], key);
    assert_eq!(code("create", json!({"id": "a-b", "type": 3})), 55);
    assert_eq!(
        code("update", json!({"user_id": "bob", "access_key": key})),
        49
    );
    assert_eq!(
        code(
            "update",
            json!({"user_id": "bob", "secret_key": "s".repeat(32)})
        ),
        0
    );
    assert_eq!(
        code("update", json!({"user_id": "root", "description": "x"})),
        57
    );
    assert_eq!(
        code(
            "removePolicy",
            json!({"user_id": "team_a", "volume": "vol1"})
        ),
        61
    );
    assert_eq!(
        code(
            "transferVol",
            json!({"volume": "vol1", "user_src": "eve", "user_dst": "bob"})
        ),
        50
    );
    assert_eq!(
        code(
            "transferVol",
            json!({"volume": "vol1", "user_src": "team_a", "user_dst": "bob"})
        ),
        0
    );

    cluster.lead_from(0);
    let bob = cluster.ask(&format!("/user/akInfo?ak={key}"));
    assert_eq!(
        (&bob["description"], &bob["policy"]["own_vols"]),
        (&json!("mine"), &json!(["vol1"]))
    );
    assert_eq!(bob["secret_key"], "s".repeat(32));
    assert_eq!(cluster.ask("/admin/getVol?name=vol1")["Owner"], "bob");
    let deletions = ["bob", "root", "team_a", "team_a"]
        .map(|id| cluster.code(&format!("/user/delete?user={id}")));
    assert_eq!(deletions, [53, 57, 0, 46]);
}

#[test]
fn a_volume_is_created_changed_and_deleted_as_in_cubefs() {
    let mut cluster = Cluster::start(1);
    cluster.create_volume();
    let hdd = cluster
        .site
        .datanode(4)
        .with("zoneName", json!("z2"))
        .with("mediaType", json!(2));
    let hdd = cluster.spare(hdd);
    let create = |query| {
        cluster.code(&format!(
            "/admin/createVol?name=vol2&owner=team_a&capacity=1&{query}"
        ))
    };
    let refused = [
        "zoneName=z9",
        "zoneName=z1&volStorageClass=2",
        "zoneName=z1&replicaNum=4",
        "zoneName=z1,z2",
    ];
    assert_eq!(refused.map(create), [2, 2, 2, 1]);
    assert_eq!(create("crossZone=true&volStorageClass=2&replicaNum=1"), 0);
    assert_eq!(
        (
            cluster.ask("/admin/getVol?name=vol2")["VolStorageClass"].as_u64(),
            hdd.list("disk").len()
        ),
        (Some(2), 3)
    );

    let change = |call: &str| cluster.code(&format!("/vol/{call}&name=vol1&authKey={AUTH_KEY}"));
    let read =
        |keys: [&str; 2]| json!(keys.map(|key| cluster.ask("/admin/getVol?name=vol1")[key].take()));
    assert_eq!(
        [
            "expand?capacity=10",
            "expand?capacity=20",
            "shrink?capacity=5"
        ]
        .map(change),
        [2, 0, 0]
    );
    assert_eq!(
        [
            "update?crossZone=true",
            "update?crossZone=true&zoneName=z1,z2"
        ]
        .map(change),
        [1, 0]
    );
    assert_eq!(read(["Capacity", "ZoneName"]), json!([5, "z1,z2"]));
    assert_eq!(
        [
            "update?authKey=wrong",
            "delete?authKey=wrong",
            "delete?delete=false"
        ]
        .map(change),
        [34, 34, 9]
    );
    assert_eq!(
        ["delete?", "delete?", "expand?capacity=30"].map(change),
        [0, 8, 1]
    );
    assert_eq!(read(["Status", "Forbidden"]), json!([1, true]));
    assert_eq!(change("delete?delete=false"), 0);
    assert_eq!(
        read(["Status", "DeleteExecTime"]),
        json!([0, "0001-01-01T00:00:00Z"])
    );

    cluster.masters[0].config["enableDirectDeleteVol"] = json!(true);
    cluster.masters[0].restart();
    wait_for("the deletion", || {
        cluster.code(&format!("/vol/delete?name=vol2&authKey={AUTH_KEY}")) == 0
    });
    assert_eq!(
        cluster.user("team_a")["policy"]["own_vols"],
        json!(["vol1"])
    );
    wait_for("the purge", || {
        cluster.code("/admin/getVol?name=vol2") == 7 && hdd.list("disk").is_empty()
    });
}
