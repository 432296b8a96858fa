//! One folder takes bare hosts to a bucket and a mounted directory.

use std::fs;
use std::process::Command;

use adm_rig::{cubefs, eventually};
use serde_json::json;

use crate::cli::{assert_mentions, patience};
use crate::layout::on;
use crate::site::Site;

const CLIENT: &str = "lab-client-17610";
const ACCESS_KEY: &str = "AdaAccessKey0001";

/// Gives what a line of Python prints, with `s3` as a client that has the user's credentials.
fn boto3(site: &Site, user: &str, line: &str) -> Result<String, String> {
    let python = format!(
        "import boto3, os; s3 = boto3.client('s3', endpoint_url=os.environ['AWS_ENDPOINT_URL']); {line}"
    );
    let shell = site.adm.run(&["credentials", user]) + r#"exec /usr/bin/python3 -c "$0""#;
    let output = Command::new("sh")
        .args(["-c", &shell, &python])
        .env("no_proxy", "*")
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        .trim()
        .to_owned();
    if output.status.success() {
        Ok(said)
    } else {
        Err(said)
    }
}

#[test]
fn a_user_writes_to_a_volume_that_is_mounted_on_another_host() {
    let mut site = Site::new(4);
    (
        site.layout.cluster["clientImage"],
        site.layout.objectnode["deploy"],
    ) = (json!(site.image.client().name), on(1..=2));
    fs::write(format!("{}/.key", site.folder), format!("{ACCESS_KEY}\n")).unwrap();
    site.declare("User", "ada", json!({"accessKey": {"fromFile": ".key"}}));
    site.declare("User", "bo", json!({"grants": {"photos": "ReadOnly"}}));
    site.declare(
        "Volume",
        "photos",
        json!({"owner": "ada", "capacity": "10GiB"}),
    );
    site.declare("LcNode", "rules", json!({"deploy": on([3])}));
    let mut mount =
        json!({"volume": "photos", "path": "/data/my mounts/photos", "deploy": on([4])});
    site.declare("Mount", "home", mount.clone());
    site.deploy();

    let put = "s3.put_object(Bucket='photos', Key='a', Body='hello')";
    let get = "print(s3.get_object(Bucket='photos', Key='a')['Body'].read().decode())";
    assert_eq!(
        site.adm.json(&["credentials", "ada"])["accessKey"],
        ACCESS_KEY
    );
    boto3(&site, "ada", put).unwrap();
    assert_eq!(boto3(&site, "bo", get).unwrap(), "hello");
    assert_mentions(&boto3(&site, "bo", put).unwrap_err(), &["AccessDenied"]);
    assert_eq!(
        site.adm.json(&["smoke"])["gateways"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    let secret = site.adm.json(&["credentials", "ada"])["secretKey"].take();
    assert!(
        !["status -o json", "events", "audit"]
            .map(|line| site.adm.run(&line.split(' ').collect::<Vec<_>>()))
            .concat()
            .contains(secret.as_str().unwrap())
    );

    // The stand-in's mount is real FUSE, and has no files.
    let (look, seen) = if site.image.real {
        ("cat a", "hello")
    } else {
        ("stat -f -c %T .", "fuseblk")
    };
    let until_mounted = |site: &Site| {
        let found = || {
            site.host(4)
                .try_sh(&format!("cd '/data/my mounts/photos'; {look}"))
        };
        eventually("the mount", patience(), || {
            found().and_then(|found| (found == seen).then_some(()).ok_or(found))
        });
    };
    until_mounted(&site);
    site.kill_operator();
    for kill in [
        "pkill -KILL -x cfs-client".into(),
        format!("kill -KILL $(docker inspect -f '{{{{.State.Pid}}}}' {CLIENT})"),
    ] {
        let before = site.runs();
        site.host(4).sh(&kill);
        eventually("a new client", patience(), || {
            (site.runs() != before).then_some(()).ok_or(kill.clone())
        });
        until_mounted(&site);
    }
    site.host(4).sh(&format!("docker stop {CLIENT}"));
    assert_mentions(
        &site
            .host(4)
            .try_sh("touch '/data/my mounts/photos/stray'")
            .unwrap_err(),
        &["not permitted"],
    );
    site.adm.run(&["smoke"]);
    site.serve();
    site.adm.wait();

    let sleeper = "cd '/data/my mounts/photos'; setsid --fork sleep 600 </dev/null >/dev/null 2>&1";
    site.host(4).sh(sleeper);
    mount["readOnly"] = json!(true);
    site.declare("Mount", "home", mount);
    assert_mentions(
        site.adm.until_reason(&format!("h4/{CLIENT}"), "InUse")["message"]
            .as_str()
            .unwrap(),
        &["sleep (pid"],
    );
    site.host(4).sh("umount -l '/data/my mounts/photos'");
    site.adm
        .until("a read-only mount", |status| status["ready"] == true);
    assert_mentions(
        &site
            .host(4)
            .try_sh("touch '/data/my mounts/photos/b'")
            .unwrap_err(),
        &["Read-only"],
    );
    until_mounted(&site);

    let volume = |site: &Site| cubefs::get(site.master(), "/admin/getVol?name=photos").unwrap();
    cubefs::post(
        site.master(),
        "/user/updatePolicy",
        &json!({"user_id": "bo", "volume": "photos", "policy": ["perm:builtin:Writable"]}),
    )
    .unwrap();
    site.declare(
        "User",
        "ada",
        json!({"accessKey": {"fromFile": ".key"}, "keyGeneration": 1}),
    );
    for gibibytes in [20, 12] {
        site.declare(
            "Volume",
            "photos",
            json!({"owner": "ada", "capacity": format!("{gibibytes}GiB"), "deletionPolicy": "Delete"}),
        );
        site.adm.wait();
        assert_eq!(volume(&site)["Capacity"], gibibytes);
    }
    let rights =
        cubefs::get(site.master(), "/user/info?user=bo").unwrap()["policy"]["authorized_vols"]
            .take();
    assert_eq!(rights, json!({"photos": ["perm:builtin:ReadOnly"]}));
    assert_ne!(site.adm.json(&["credentials", "ada"])["secretKey"], secret);
    eventually("the new keys", patience(), || boto3(&site, "ada", get));

    let timeout = if site.image.real { "40s" } else { "15s" };
    site.edit(|layout| {
        layout.cluster["rollout"] = json!({"smoke": "photos", "timeout": timeout});
        layout.objectnode["config"] = json!({"disabledActions": ["action:oss:PutObject"]});
    });
    site.adm
        .until("the canary to fail", |status| status["stalled"] == true);
    assert_mentions(
        &site.adm.run(&["explain"]),
        &["rolled back", "smoke test fails"],
    );
    site.edit(|layout| layout.objectnode["config"] = json!({"logLevel": "info"}));
    site.adm.wait();

    site.edit(|layout| layout.cluster["rollout"] = json!({}));
    for name in ["home", "bo", "photos"] {
        fs::remove_file(format!("{}/{name}.yaml", site.folder)).unwrap();
    }
    assert_mentions(
        &site.adm.refused(&["wait"]),
        &["delete the volume photos with all its data"],
    );
    assert_eq!(volume(&site)["Status"], 0);
    site.adm.run(&[
        "approve",
        site.adm.json(&["status"])["plan"].as_str().unwrap(),
    ]);
    site.adm.wait();
    assert_eq!(
        (
            &volume(&site)["Status"],
            site.host(4).sh("grep -c fuse.cubefs /proc/mounts || true")
        ),
        (&json!(1), "0".into())
    );
    site.declare(
        "Volume",
        "photos",
        json!({"owner": "ada", "capacity": "12GiB"}),
    );
    site.adm.wait();
    assert_eq!(
        eventually("the object", patience(), || boto3(&site, "ada", get)),
        "hello"
    );
}
