//! Rights on the Unix sockets, and their refreshes.

use std::fs;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};

use adm_rig::eventually;

use crate::office::{ADA, BO, DEADLINE, GROUPS, Office, ROOT, assert_says};

/// What a request that has passed the ACL is told.
const PASSED: &str = "there is no operation 7";

#[test]
fn two_users_get_different_rights_and_each_refresh_changes_its_own_part_live() {
    let office = Office::with_policy(
        "admins: ada\nservices: {read: '*', submit: ' ops', approve: bo}",
        "",
    );
    assert_says(&office.run(BO, "status"), "revision 1");
    assert_says(
        &office.run(BO, "plan --offline -f manifests"),
        "3 to create",
    );
    office.assert_refused(ADA, "op pause 7", PASSED);
    office.assert_refused(
        BO,
        "op pause 7",
        "bo is not on the policy's `services.submit.allow`",
    );
    office.assert_refused(
        ADA,
        "approve x",
        "ada is not on the policy's `services.approve.allow`",
    );
    office.assert_refused(BO, "approve x", "not the id of the plan");
    office.assert_refused(BO, "audit", "bo is not among the policy's `admins`");

    office.write("group", &GROUPS.replace(":ada\n", ":bo\n"));
    assert_says(
        &office.run(ADA, "admin get-groups"),
        "ada: ada ops\nservices: read submit lease credentials logs admin",
    );
    office.run(ADA, "admin refresh-groups");
    office.assert_refused(BO, "op pause 7", PASSED);
    office.assert_refused(ADA, "op pause 7", "services.submit.allow");

    office.write(
        "policy.yaml",
        "admins: bo\nservices: {read: {allow: '*', blocked: ' ops'}}",
    );
    office.run(BO, "status");
    office.run(ADA, "admin refresh-service-acl");
    office.assert_refused(BO, "status", "services.read.blocked");
    office.assert_refused(BO, "admin refresh-admin-acl", "admins");
    office.run(ADA, "admin refresh-admin-acl");
    office.assert_refused(ADA, "admin sync", "admins");
    assert_says(&office.run(BO, "admin sync"), "Revision 1");

    let audit = office.audit();
    for entry in [
        "bo - uid 61002 pause refused",
        "ada - uid 61001 pause failed",
        "ada - uid 61001 refresh-admin-acl done",
        "bo - uid 61002 status refused",
    ] {
        assert!(
            audit.iter().any(|line| line == entry),
            "{entry}: {audit:#?}"
        );
    }
    assert!(
        audit[0].ends_with("manifests revise done")
            && !audit.iter().any(|line| line.ends_with("status done"))
    );
    assert_eq!(
        office.json("audit --refused --user ada -n 1")["entries"][0]["action"],
        "sync"
    );
}

#[test]
fn without_a_policy_only_superusers_get_in_and_a_policy_opens_nothing_but_the_sockets() {
    let mut office = Office::new();
    office.serve("");
    office.assert_refused(ADA, "status", "needs `--policy`");
    office.assert_refused(ROOT, "admin refresh-admin-acl", "no policy file");
    office.assert_refused(ROOT, "admin transition-to-standby", "no standby");
    fs::set_permissions(office.path("state"), PermissionsExt::from_mode(0o755)).unwrap();
    office.assert_refused(ADA, "status", "services.read.allow");
    office.assert_refused(61003, "admin sync", "#61003 is not among");
    for entry in fs::read_dir(office.path("state"))
        .unwrap()
        .map(Result::unwrap)
    {
        let metadata = entry.metadata().unwrap();
        assert!(
            metadata.file_type().is_socket() || metadata.permissions().mode() & 0o077 == 0,
            "{entry:?} is open"
        );
    }

    office.stop();
    office.assert_refused(ROOT, "op pause 7", PASSED);
    let audit = office.audit();
    assert!(
        audit.last().unwrap().starts_with("root - pid ")
            && audit.last().unwrap().ends_with("pause failed")
    );
}

#[test]
fn a_refresh_that_fails_keeps_the_old_state_and_says_why() {
    let mut office = Office::with_policy("admins: ada\nnodes: {exclude: [h2]}", "");
    let instances = |office: &Office| office.json("status")["instances"].as_array().unwrap().len();
    assert_eq!(instances(&office), 2);
    for (policy, cause) in [
        ("", "is empty"),
        (
            "admins: bo\nnode: {}",
            "policy.yaml:2:1: the policy has no field `node`",
        ),
    ] {
        office.write("policy.yaml", policy);
        for refresh in ["nodes", "admin-acl", "service-acl", "groups", "proxy-users"] {
            office.assert_refused(ADA, &format!("admin refresh-{refresh}"), cause);
        }
    }
    office.write("policy.yaml", "nodes: {exclude: [h1]}");
    office.assert_refused(ADA, "admin refresh-nodes --force", "leave no valid cluster");
    fs::remove_file(office.path("policy.yaml")).unwrap();
    office.assert_refused(ADA, "admin refresh-nodes", "cannot read the policy");
    assert_eq!(
        office
            .audit()
            .iter()
            .filter(|line| line.starts_with("ada") && line.ends_with("failed"))
            .count(),
        12
    );

    office.serve("");
    assert_eq!(instances(&office), 2);
    office.write(
        "policy.yaml",
        "\u{feff}admins: ada, bo\r\nnodes: {exclude: [h2]}\r\n",
    );
    office.serve("--policy policy.yaml");
    office.write("policy.yaml", "admins: ada, bo");
    let said = office.run(ADA, "admin refresh-nodes");
    assert!(
        said.contains("exclude no host") && said.contains("makes `bo` a group"),
        "{said}"
    );
    assert_eq!(instances(&office), 3);
}

#[test]
fn a_policy_that_others_could_write_is_refused() {
    let office = Office::new();
    office.write("manifests/.policy.yaml", "admins: ada");
    std::os::unix::fs::symlink("manifests/.policy.yaml", office.path("link.yaml")).unwrap();
    office.assert_refused(
        ROOT,
        "serve -f manifests --policy link.yaml",
        "lies among the manifests",
    );
    office.write("policy.yaml", "admins: ada");
    fs::set_permissions(office.path("policy.yaml"), PermissionsExt::from_mode(0o666)).unwrap();
    office.assert_refused(
        ROOT,
        "serve -f manifests --policy policy.yaml",
        "anyone can write",
    );
    fs::set_permissions(office.path("policy.yaml"), PermissionsExt::from_mode(0o644)).unwrap();
    fs::set_permissions(office.path(""), PermissionsExt::from_mode(0o777)).unwrap();
    office.assert_refused(
        ROOT,
        "serve -f manifests --policy policy.yaml",
        "anyone can replace",
    );
}

#[test]
fn a_standby_stops_honouring_an_admin_whom_its_policy_drops() {
    let etcd = adm_rig::etcd::Etcd::start(1);
    let office = Office::with_policy("admins: ada", &format!("--store {}", etcd.location("")));
    office.run(ADA, "admin transition-to-active");
    assert_says(
        &office.run(ADA, "admin transition-to-standby"),
        "no candidate until another has led",
    );
    office.write("policy.yaml", "admins: bo");
    eventually("the new admin", DEADLINE, || {
        office.attempt(BO, "admin ha-state")
    });
    office.assert_refused(ADA, "admin transition-to-active", "admins");
    office.assert_refused(BO, "admin refresh-admin-acl", "does not lead");
    assert_says(&office.run(BO, "admin transition-to-active"), "active");
}

#[test]
fn root_does_not_write_the_state_of_another_users_operator() {
    let office = Office::new();
    fs::create_dir(office.path("state")).unwrap();
    std::os::unix::fs::chown(office.path("state"), Some(ADA), None).unwrap();
    office.assert_refused(ADA, "apply -f manifests --timeout 0s", "revision 1");
    office.assert_refused(
        ROOT,
        "apply -f manifests --timeout 0s",
        "belongs to uid 61001",
    );
    office.assert_refused(ROOT, "op pause 7", "belongs to uid 61001");
    assert_says(&office.run(ADA, "audit"), "belongs to uid 61001");
}

#[test]
fn a_listed_proxy_acts_with_the_rights_of_another() {
    let office = Office::with_policy("services: {submit: ' ops'}", "");
    office.assert_refused(BO, "op pause 7 --as ada", "does not let bo act for ada");
    office.write("policy.yaml", "proxyUsers: {bo: '*'}");
    office.run(ROOT, "admin refresh-proxy-users");
    office.assert_refused(BO, "op pause 7 --as ada", PASSED);
    assert_eq!(
        office.audit().last().unwrap(),
        "ada bo uid 61002 pause failed"
    );
    office.assert_refused(BO, "status --as ada", "ada is not on");
    office.assert_refused(BO, "status --as root", "does not let bo act for root");
}
