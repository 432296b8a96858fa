//! Which revisions wait for a person, and what commits do to the one in force.

use std::sync::Arc;

use adm_controllers::model::block::Reason;
use adm_controllers::model::role::Role::DataNode;
use adm_controllers::safety::consent;
use adm_controllers::state::observed::State;
use adm_controllers::state::observed::git::Fetched;
use adm_controllers::state::revision::{Cause, Origin};
use adm_controllers::workflows::admission::{Admission, git, waiting};
use adm_controllers::workflows::request::{self, Refusal, Request};

use crate::folder::Folder;
use crate::sim::{NOTHING, Sim, ada};

const GATEWAYS: &str = "{apiVersion: cubefs.adm/v1, kind: ObjectNode, metadata: {name: s3}, spec: {deploy: [{hosts: [h1, h2]}]}}";
const WITHOUT_H3: &str = "{hosts: [h1, h2, h4]}";

fn four() -> Folder {
    Folder::small().deploy(DataNode, "{selector: {}}")
}

fn manual() -> Folder {
    four().edit("allowDowntime: false", "approval: manual")
}

/// `history` names the commit and then its ancestors.
fn fetch(sim: &mut Sim, history: &[&str], folder: &Folder) -> Admission {
    let origin = Origin {
        commit: history[0].into(),
        author: "Ada".into(),
        subject: "Edit".into(),
        path: ".".into(),
    };
    let history = Arc::new(history.iter().map(|id| (*id).into()).collect());
    git::admit_fetched(
        &mut sim.ledger,
        Fetched::Commit {
            origin,
            history,
            files: Ok(folder.0.clone()),
        },
        sim.now,
    )
    .unwrap()
}

fn applied(sim: &Sim) -> &str {
    sim.ledger
        .cluster
        .commits
        .applied
        .as_ref()
        .unwrap()
        .commit
        .as_str()
}

#[track_caller]
fn approve_what_waits(sim: &mut Sim, cause: Cause) {
    assert_eq!(sim.settle(), NOTHING);
    let summary = sim.status.summary().unwrap();
    assert_eq!(
        (sim.status.stalled, summary.reason),
        (true, Reason::AwaitingApproval)
    );
    assert!(
        summary
            .message
            .contains(&format!("`adm approve {}`", sim.status.plan)),
        "{summary:?}"
    );
    assert_eq!(sim.status.waiting.as_ref().unwrap().cause, cause);
    sim.request(Request::Approve(sim.status.plan.clone()));
}

#[test]
fn drift_is_repaired_at_the_approved_revision_while_a_newer_one_waits() {
    let mut sim = Sim::formed(manual()).with_volume();
    sim.edit("meta: warn", "meta: info");
    sim.restart_operator();
    sim.host("h2").containers.clear();
    assert!(sim.settle().join(", ").contains("create h2/metanode"));
    assert_eq!(
        (
            sim.status.revision,
            &sim.applied("h2/metanode").config["logLevel"]
        ),
        (1, &"warn".into())
    );

    approve_what_waits(&mut sim, Cause::ManualApproval);
    assert_eq!(
        sim.settle(),
        [
            "restart h1/metanode",
            "restart h2/metanode",
            "restart h3/metanode"
        ]
    );
    sim.assert_ready();
}

#[test]
fn a_revision_cannot_switch_the_gate_off_unapproved() {
    let mut sim = Sim::formed(manual());
    sim.edit("approval: manual", "approval: automatic");
    sim.edit("meta: warn", "meta: info");
    approve_what_waits(&mut sim, Cause::ManualApproval);
    sim.edit("meta: info", "meta: debug");
    assert_eq!(
        (sim.ledger.revision_number(), sim.ledger.proposal()),
        (3, None)
    );
}

#[test]
fn only_the_newest_valid_revision_can_be_approved_and_undoing_it_ends_the_wait() {
    let mut sim = Sim::formed(manual());
    sim.edit("meta: warn", "meta: info");
    let overtaken = sim.ledger.proposal().unwrap().plan.clone();
    sim.edit("meta: info", "meta: debug");
    let (before, newest) = (sim.ledger.clone(), sim.ledger.proposal().cloned());
    assert_eq!(
        request::grant(
            &mut sim.ledger,
            Request::Approve(overtaken.clone()),
            &ada(),
            sim.now
        ),
        Err(Refusal::OtherPlan(overtaken))
    );
    assert_eq!(sim.ledger, before);

    sim.edit("kind: MetaNode", "kind: Typo");
    assert_eq!(sim.ledger.proposal(), newest.as_ref());
    sim.revise(|_| manual());
    assert_eq!(sim.settle(), NOTHING);
    sim.assert_ready();
}

#[test]
fn one_approval_of_the_previewed_plan_covers_its_removals() {
    let mut sim = Sim::formed(manual()).with_volume();
    let (smaller, mut preview) = (manual().deploy(DataNode, WITHOUT_H3), sim.ledger.clone());
    assert_eq!(
        waiting::rehearse(&mut preview, smaller.0.clone(), sim.now),
        Ok(Some(Cause::ManualApproval))
    );
    assert_eq!(consent::awaited(&preview).len(), 1);

    sim.revise(|_| smaller);
    assert_eq!(sim.settle(), NOTHING);
    assert_eq!(
        sim.status.approvals,
        ["drain and remove h3/demo-datanode-17310"]
    );
    sim.request(Request::Approve(preview.revision.unwrap().plan_id.clone()));
    assert_eq!(sim.settle().last().unwrap(), "delete h3/datanode");
    sim.assert_ready();
}

#[test]
fn an_approval_does_not_cover_a_node_that_was_made_after_the_plan_was_shown() {
    let mut sim = Sim::formed(manual().deploy(DataNode, "{hosts: [h1, h2, h3]}")).with_volume();
    sim.revise(|_| manual());
    approve_what_waits(&mut sim, Cause::ManualApproval);
    sim.revise(|folder| folder.deploy(DataNode, "{hosts: [h1, h2, h3]}"));
    let shown = sim.ledger.proposal().unwrap().plan.clone();
    assert!(sim.settle().contains(&"create h4/datanode".into()));
    assert_eq!(
        request::grant(
            &mut sim.ledger,
            Request::Approve(shown.clone()),
            &ada(),
            sim.now
        ),
        Err(Refusal::OtherPlan(shown))
    );

    // The new id is shown even while Git is away.
    assert!(
        git::admit_fetched(&mut sim.ledger, Fetched::Failed("no route".into()), sim.now).is_none()
    );
    approve_what_waits(&mut sim, Cause::ManualApproval);
}

#[test]
fn a_rewritten_history_removes_nothing_unapproved_whatever_the_prune_limit() {
    let lavish = |folder: Folder| folder.edit("rollout:", "prune: {limit: 9}\n  rollout:");
    let new = lavish(four()).with("s3.yaml", GATEWAYS);
    let old = lavish(four()).deploy(DataNode, WITHOUT_H3);
    let mut sim = Sim::formed(new.clone()).with_volume();
    fetch(&mut sim, &["b", "a"], &new);

    // A commit on top of the rewound branch does not make it good.
    for history in [&["a"][..], &["c", "a"]] {
        assert!(matches!(fetch(&mut sim, history, &old), Admission::Waiting));
        assert_eq!((sim.settle(), applied(&sim)), (Vec::new(), "b"));
    }
    assert_eq!(
        waiting::rehearse(&mut sim.ledger.clone(), old.0.clone(), sim.now),
        Ok(Some(Cause::HistoryRewritten))
    );
    assert!(matches!(
        fetch(&mut sim, &["b", "a"], &new),
        Admission::Unchanged
    ));
    sim.settle();
    sim.assert_ready();

    fetch(&mut sim, &["a"], &old);
    approve_what_waits(&mut sim, Cause::HistoryRewritten);
    let orders = sim.settle().join(", ");
    assert!(
        orders.contains("delete h1/objectnode") && orders.contains("delete h3/datanode"),
        "{orders}"
    );
    assert_eq!(applied(&sim), "a");
}

#[test]
fn a_commit_that_leaves_the_manifests_alone_voids_no_approval() {
    let mut sim = Sim::formed(four()).with_volume();
    let smaller = four().deploy(DataNode, WITHOUT_H3);
    assert!(matches!(
        fetch(&mut sim, &["a"], &smaller),
        Admission::Accepted
    ));
    sim.approve();
    for history in [&["b", "a"][..], &["reworded"]] {
        assert!(matches!(
            fetch(&mut sim, history, &smaller),
            Admission::Unchanged
        ));
        assert_eq!(
            (applied(&sim), sim.ledger.revision_number()),
            (history[0], 2)
        );
    }
    assert_eq!(sim.settle().last().unwrap(), "delete h3/datanode");
}

#[test]
fn suspend_covers_a_group_a_zone_or_the_cluster_until_it_is_taken_out() {
    for (name, covered) in [("datas", 3), ("east", 9), ("demo", 9)] {
        let mut sim = Sim::live();
        sim.edit(
            &format!("{name}}}\nspec:"),
            &format!("{name}}}\nspec:\n  suspend: true"),
        );
        assert_eq!(sim.settle(), NOTHING);
        sim.assert_ready();
        assert_eq!(
            sim.status
                .instances
                .iter()
                .filter(|instance| instance.suspended)
                .count(),
            covered
        );
        assert!(
            sim.status.warnings[0].contains(&format!("/{name} is suspended")),
            "{:?}",
            sim.status.warnings
        );

        sim.container("h2/datanode").state = State::Stopped;
        sim.revise(|folder| {
            folder
                .edit("data: warn", "data: info")
                .deploy(DataNode, "{selector: {}}")
        });
        assert_eq!(sim.settle(), NOTHING);
        (1..=4).for_each(|host| sim.assert_held(&format!("h{host}/datanode"), Reason::Suspended));
        assert!(!sim.instance("h2/datanode").ready && sim.instance("h1/datanode").ready);

        sim.edit("suspend: true", "suspend: false");
        sim.settle();
        sim.assert_ready();
    }
}

#[test]
fn a_suspended_replica_that_is_down_keeps_its_peers_from_restarting() {
    let apart = "{apiVersion: cubefs.adm/v1, kind: DataNode, metadata: {name: apart}, \
                 spec: {suspend: false, disks: [{path: /disk0}], deploy: [{host: h3}]}}";
    let mut sim = Sim::formed(
        Folder::small()
            .deploy(DataNode, "{hosts: [h1, h2]}")
            .with("apart.yaml", apart),
    )
    .with_volume();
    sim.edit("suspend: false", "suspend: true");
    sim.container("h3/datanode").state = State::Stopped;
    sim.edit("data: warn", "data: info");
    assert_eq!(sim.settle(), NOTHING);
    assert_eq!(sim.block("h1/datanode").reason, Reason::PeerDown);

    sim.container("h1/metanode").state = State::Stopped;
    assert_eq!(sim.settle(), ["start h1/metanode"]);
}

#[test]
fn suspended_masters_do_not_change_and_keep_no_node_from_joining() {
    let mut sim = Sim::live();
    sim.edit("masters}\nspec:", "masters}\nspec:\n  suspend: true");
    sim.revise(|folder| folder.deploy(DataNode, "{selector: {}}"));
    assert!(sim.settle().contains(&"create h4/datanode".into()));
    sim.assert_ready();

    let more = "{apiVersion: cubefs.adm/v1, kind: Master, metadata: {name: more}, spec: {deploy: [{host: h4}]}}";
    sim.revise(|folder| folder.with("more.yaml", more));
    assert_eq!(sim.settle(), NOTHING);
    sim.assert_held("h4/master", Reason::Suspended);
}

#[test]
fn a_cluster_is_not_formed_afresh_around_a_suspended_group() {
    let mut sim = Sim::formed(Folder::small());
    sim.edit("datas}\nspec:", "datas}\nspec:\n  suspend: true");
    sim.edit("name: demo", "name: other");
    assert_eq!(sim.settle(), NOTHING);
    sim.assert_held("h1/master", Reason::Suspended);
}
