//! What the page and `adm graph` are given.

use adm_controllers::model::block::Reason;
use adm_controllers::model::role::Role;
use adm_controllers::report::view::{Graph, Overview, Preview, State};
use adm_controllers::state::world::World;
use adm_controllers::workflows::admission;
use serde_json::json;

use crate::folder::Folder;
use crate::sim::{Link, Sim};

fn world(sim: &Sim) -> World<'_> {
    World::new(&sim.ledger, &sim.observed, sim.now)
}

fn flows(graph: &Graph) -> Vec<String> {
    let carrying = graph.edges.iter().filter(|edge| !edge.carries.is_empty());
    carrying
        .map(|edge| {
            format!(
                "{} > {}",
                graph.nodes[edge.from].id, graph.nodes[edge.to].id
            )
        })
        .collect()
}

#[test]
fn a_lost_host_is_one_trouble_and_the_overview_stays_equal_while_nothing_changes() {
    let mut sim = Sim::live();
    sim.host("h2").link = Link::Down;
    sim.settle();
    let overview = Overview::of(&world(&sim), &sim.cycle.plan, &sim.status);
    let states: Vec<_> = overview.zones[0].nodesets[0]
        .hosts
        .iter()
        .map(|host| host.state)
        .collect();
    assert_eq!(
        states,
        [State::Ready, State::Down, State::Ready, State::Empty]
    );
    let troubles: Vec<_> = overview
        .troubles
        .iter()
        .map(|it| (it.block.reason, it.instances.len()))
        .collect();
    assert_eq!(troubles, [(Reason::HostUnreachable, 3)]);
    sim.settle();
    assert_eq!(
        json!(overview),
        json!(Overview::of(&world(&sim), &sim.cycle.plan, &sim.status))
    );
}

#[test]
fn a_new_master_flows_to_the_nodes_and_a_changed_one_to_nobody() {
    let mut sim = Sim::live();
    sim.edit("master: warn", "master: info");
    let graph = Graph::of(&sim.ledger);
    assert!(
        flows(&graph).is_empty() && graph.nodes.iter().filter(|node| node.reached).count() == 1
    );
    sim.revise(|folder| folder.deploy(Role::Master, "{hosts: [h1, h2, h3, h4]}"));
    let graph = Graph::of(&sim.ledger);
    assert_eq!(
        flows(&graph),
        [
            "Master/masters > MetaNode/metas",
            "Master/masters > DataNode/datas"
        ]
    );
    assert!(
        graph
            .edges
            .iter()
            .all(|edge| graph.nodes[edge.from].depth < graph.nodes[edge.to].depth)
    );
}

#[test]
fn the_preview_is_of_the_revision_that_waits_under_the_id_that_approves_it() {
    let manual = Folder::small().edit("allowDowntime: false", "approval: manual");
    let mut sim = Sim::formed(manual.clone()).with_volume();
    admission::admit(
        &mut sim.ledger,
        manual.edit("data: warn", "data: info").0,
        sim.now,
    );
    sim.settle();
    let Preview { plan, .. } = Preview::of(&world(&sim), sim.cycle.plan.clone());
    assert!(sim.cycle.plan.steps.is_empty() && plan.waits.is_some() && plan.id == sim.status.plan);
    let diffs: Vec<_> = plan.steps.iter().map(|step| json!(step.diff)).collect();
    assert_eq!(
        diffs,
        vec![json!([{"key": "logLevel", "from": "warn", "to": "info"}]); 3]
    );
}
