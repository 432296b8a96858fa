//! Partitions that are not whole, whoever caused that.

use adm_controllers::report::status::ConditionType;
use adm_controllers::state::observed::PartitionFault;

use crate::sim::Sim;

fn pass(sim: &mut Sim, seconds: usize) {
    (0..seconds).for_each(|_| drop(sim.turn()));
}

#[test]
fn each_fault_shows_within_half_a_minute_and_goes_with_its_cause() {
    for (fault, words) in PartitionFault::ALL.into_iter().zip([
        "has no leader",
        "lacks a replica",
        "has a replica too many",
    ]) {
        let mut sim = Sim::live();
        sim.masters.faults.insert((fault, 4));
        pass(&mut sim, 30);
        let told = sim.status.unhealthy_partitions.last().unwrap();
        assert_eq!(told.to_string(), format!("1 data partition {words}: 4"));
        assert!(
            sim.status.resources[0]
                .conditions
                .iter()
                .any(|it| it.holds(ConditionType::UnhealthyPartitions))
        );

        sim.masters.faults.clear();
        pass(&mut sim, 5);
        assert_eq!(sim.status.unhealthy_partitions, []);
    }
}

#[test]
fn an_election_is_no_fault() {
    let mut sim = Sim::live();
    sim.masters.faults.insert((PartitionFault::NoLeader, 4));
    pass(&mut sim, 8);
    assert_eq!(sim.status.unhealthy_partitions, []);
}

#[test]
fn a_replica_that_a_node_lacks_shows_before_the_masters_miss_it() {
    let mut sim = Sim::live();
    sim.host("h2").directory("/disk0").partitions.remove(&3);
    pass(&mut sim, 30);
    let told: Vec<_> = sim
        .status
        .unhealthy_partitions
        .iter()
        .map(ToString::to_string)
        .collect();
    assert_eq!(told, ["1 data partition lacks a replica: 3"]);
}
