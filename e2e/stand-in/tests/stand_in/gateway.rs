//! Who may do what through S3.

use serde_json::json;

use crate::harness::{AUTH_KEY, Cluster, get, s3, wait_for};

#[track_caller]
fn assert_error((status, body): (u16, String), expected: u16, code: &str) {
    assert!(status == expected && body.contains(&format!("<Code>{code}</Code>")), "{status} {body}");
}

#[test]
fn signatures_and_grants_decide() {
    let cluster = Cluster::start(1);
    cluster.create_volume();
    let gateway = cluster.site.gateway().with("strict", json!(true)).started();
    wait_for("the gateway", || get(&gateway.addr(), "/").0 == 403);
    let (owner, guest) = (cluster.user("team_a"), cluster.post("/user/create", json!({"id": "bob", "type": 3})));
    let guest = &guest["data"];
    let object = |user, method| s3(&gateway, user, method, "/vol1/a", "text");
    let grant = |level: &str| {
        let policy = [format!("perm:builtin:{level}")];
        cluster.post("/user/updatePolicy", json!({"user_id": "bob", "volume": "vol1", "policy": policy}))
    };

    assert_eq!(object(&owner, "PUT").0, 200);
    assert_error(get(&gateway.addr(), "/vol1/a"), 403, "AccessDenied");
    let mistyped = json!({"access_key": owner["access_key"], "secret_key": "wrong"});
    assert_error(object(&mistyped, "GET"), 403, "SignatureDoesNotMatch");
    let stranger = json!({"access_key": "unknown", "secret_key": "wrong"});
    assert_error(object(&stranger, "GET"), 403, "InvalidAccessKeyId");
    assert_error(object(guest, "GET"), 403, "AccessDenied");
    grant("ReadOnly");
    assert_eq!(["GET", "PUT", "DELETE"].map(|method| object(guest, method).0), [200, 403, 403]);
    assert!(s3(&gateway, guest, "GET", "/", "").1.contains("<Name>vol1</Name>"));
    grant("Writable");
    assert_eq!(object(guest, "PUT").0, 200);
    assert_eq!(["GET", "DELETE", "GET"].map(|method| object(&owner, method).0), [403, 204, 404]);
    cluster.post("/user/removePolicy", json!({"user_id": "bob", "volume": "vol1"}));
    assert_error(object(guest, "PUT"), 403, "AccessDenied");

    let closed = cluster.site.gateway().with("disabledActions", json!(["action:oss:PutObject"])).started();
    wait_for("reads", || s3(&closed, &owner, "GET", "/vol1/a", "").0 == 404);
    assert_error(s3(&closed, &owner, "PUT", "/vol1/a", ""), 403, "AccessDenied");

    assert_eq!(object(&owner, "PUT").0, 200);
    let transfer =
        |from, to| cluster.post("/user/transferVol", json!({"volume": "vol1", "user_src": from, "user_dst": to}));
    transfer("team_a", "bob");
    assert_eq!(["GET", "PUT", "GET"].map(|method| object(guest, method).0), [403, 200, 200]);
    transfer("bob", "team_a");

    cluster.code(&format!("/vol/delete?name=vol1&authKey={AUTH_KEY}"));
    wait_for("the bucket to go", || object(&owner, "GET").1.contains("NoSuchBucket"));
}
