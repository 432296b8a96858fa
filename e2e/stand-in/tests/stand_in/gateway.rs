//! Who may do what through S3, and how a gateway answers probes and stops.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::harness::{AUTH_KEY, Cluster, get, request, s3, wait_for};

#[track_caller]
fn assert_error((status, body): (u16, String), expected: u16, code: &str) {
    assert!(
        status == expected && body.contains(&format!("<Code>{code}</Code>")),
        "{status} {body}"
    );
}

#[test]
fn signatures_and_grants_decide() {
    let cluster = Cluster::start(1);
    cluster.create_volume();
    let gateway = cluster.site.gateway().with("strict", json!(true)).started();
    wait_for("the gateway", || get(&gateway.addr(), "/").0 == 403);
    let owner = cluster.user("team_a");
    let guest = cluster.post("/user/create", json!({"id": "bob", "type": 3}));
    let guest = &guest["data"];
    let object = |user, method| s3(&gateway, user, method, "/vol1/a", "text");
    let grant = |level: &str| {
        let policy = [format!("perm:builtin:{level}")];
        cluster.post(
            "/user/updatePolicy",
            json!({"user_id": "bob", "volume": "vol1", "policy": policy}),
        )
    };

    assert_eq!(object(&owner, "PUT").0, 200);
    assert_error(get(&gateway.addr(), "/vol1/a"), 403, "AccessDenied");
    let mistyped = json!({"access_key": owner["access_key"], "secret_key": "wrong"});
    assert_error(object(&mistyped, "GET"), 403, "SignatureDoesNotMatch");
    let stranger = json!({"access_key": "unknown", "secret_key": "wrong"});
    assert_error(object(&stranger, "GET"), 403, "InvalidAccessKeyId");
    assert_error(object(guest, "GET"), 403, "AccessDenied");
    grant("ReadOnly");
    assert_eq!(
        ["GET", "PUT", "DELETE"].map(|method| object(guest, method).0),
        [200, 403, 403]
    );
    assert!(
        s3(&gateway, guest, "GET", "/", "")
            .1
            .contains("<Name>vol1</Name>")
    );
    grant("Writable");
    assert_eq!(object(guest, "PUT").0, 200);
    assert_eq!(
        ["GET", "DELETE", "GET"].map(|method| object(&owner, method).0),
        [403, 204, 404]
    );
    cluster.post(
        "/user/removePolicy",
        json!({"user_id": "bob", "volume": "vol1"}),
    );
    assert_error(object(guest, "PUT"), 403, "AccessDenied");

    let closed = cluster
        .site
        .gateway()
        .with("disabledActions", json!(["action:oss:PutObject"]))
        .started();
    wait_for("reads", || {
        s3(&closed, &owner, "GET", "/vol1/a", "").0 == 404
    });
    assert_error(
        s3(&closed, &owner, "PUT", "/vol1/a", ""),
        403,
        "AccessDenied",
    );

    assert_eq!(object(&owner, "PUT").0, 200);
    let transfer = |from, to| {
        cluster.post(
            "/user/transferVol",
            json!({"volume": "vol1", "user_src": from, "user_dst": to}),
        )
    };
    transfer("team_a", "bob");
    assert_eq!(
        ["GET", "PUT", "GET"].map(|method| object(guest, method).0),
        [403, 200, 200]
    );
    transfer("bob", "team_a");

    cluster.code(&format!("/vol/delete?name=vol1&authKey={AUTH_KEY}"));
    wait_for("the bucket to go", || {
        object(&owner, "GET").1.contains("NoSuchBucket")
    });
}

#[test]
fn only_options_leaves_no_error_in_the_log() {
    let cluster = Cluster::start(1);
    cluster.create_volume();
    let gateway = cluster.gateway();
    let errors = || gateway.log("_error.log").lines().count();
    assert_eq!(
        (request(&gateway.addr(), "OPTIONS / HTTP/1.0", ""), errors()),
        ((405, String::new()), 0)
    );
    assert_eq!(
        (
            s3(&gateway, &cluster.user("team_a"), "GET", "/", "").0,
            errors()
        ),
        (200, 0)
    );
    assert_eq!((get(&gateway.addr(), "/").0, errors()), (403, 1));
    assert_eq!((get(&gateway.addr(), "/vol1/a").0, errors()), (403, 2));
}

#[test]
fn a_known_user_is_denied_a_new_volume_until_the_refresh() {
    let cluster = Cluster::start(1);
    cluster.create_volume();
    let (gateway, owner) = (cluster.gateway(), cluster.user("team_a"));
    let is_listed = |name: &str| {
        s3(&gateway, &owner, "GET", "/", "")
            .1
            .contains(&format!("<Name>{name}</Name>"))
    };
    let put = |name: &str| s3(&gateway, &owner, "PUT", &format!("/{name}/a"), "text");
    assert!(is_listed("vol1"));
    // A refresh may fall just after a creation, but not after each.
    let denied = (2..8).map(|number| format!("vol{number}")).find(|name| {
        assert_eq!(
            cluster.code(&format!(
                "/admin/createVol?name={name}&owner=team_a&capacity=1&zoneName=z1"
            )),
            0
        );
        !is_listed(name) && put(name).1.contains("AccessDenied")
    });
    let name = denied.unwrap();
    wait_for("the refresh", || is_listed(&name) && put(&name).0 == 200);
}

#[test]
fn a_stopping_gateway_refuses_connections_and_finishes_its_requests() {
    let cluster = Cluster::start(1);
    let mut gateway = cluster.gateway();
    let mut status = [0; 12];
    let [mut idle, mut busy] = [(); 2].map(|()| TcpStream::connect(gateway.addr()).unwrap());
    idle.write_all(b"OPTIONS / HTTP/1.1\r\n\r\n")
        .and_then(|()| idle.read_exact(&mut status))
        .unwrap();
    busy.write_all(b"OPTIONS / HTTP/1.1\r\nContent-Length: 2\r\n\r\na")
        .unwrap();
    gateway.terminate();
    wait_for("the port to close", || {
        TcpStream::connect(gateway.addr()).is_err()
    });
    assert!(gateway.is_running());
    busy.write_all(b"b")
        .and_then(|()| busy.read_exact(&mut status))
        .unwrap();
    assert_eq!((&status, gateway.exit_code()), (b"HTTP/1.1 405", 0));
}
