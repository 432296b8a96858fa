//! Choosing a store, and copying between the two kinds.

use adm::store::{Error, Location, copy};
use adm_rig::etcd::Etcd;

use crate::fixture::{LONG_LEASE, Seat, assert_says, contents, delete, noise, parse, put, until};

const SQLITE: &Location = &Location::Sqlite;

#[tokio::test]
async fn the_state_moves_there_and_back_and_leaves_no_twin() {
    let etcd = Etcd::start(1);
    let (location, seat) = (etcd.location(""), Seat::new("a"));
    seat.found_cluster().await;
    seat.writer()
        .await
        .unwrap()
        .commit(vec![put("old", None, "1")])
        .await
        .unwrap();
    let (before, shared) = (contents(&*seat.reader(), "").await, parse(&location));
    assert_says(seat.choose(&location).await, "adm admin store copy");
    assert_says(copy(&seat.state, &shared, SQLITE).await, "nothing to copy");

    assert_eq!(
        copy(&seat.state, SQLITE, &shared).await.unwrap(),
        before.len()
    );
    assert_eq!(seat.state.location().unwrap(), shared);
    assert_eq!(contents(&*seat.reader(), "").await, before);
    assert_says(seat.choose("sqlite").await, "out of date");
    assert_says(
        seat.choose(&format!("{location}-empty")).await,
        "adm admin store copy",
    );
    assert_says(
        copy(&seat.state, SQLITE, SQLITE).await,
        "adm admin store copy",
    );
    let route = etcd.route();
    seat.choose(&etcd.location_through(&route, ""))
        .await
        .unwrap();

    let other = Seat::at("b", &location).await;
    let standby = other.election().await;
    let term = other.lead().await;
    let old = term.list("old").await.unwrap()[0].version;
    term.commit(vec![delete("old", Some(old)), put("new", None, "2")])
        .await
        .unwrap();
    assert!(matches!(
        copy(&seat.state, &shared, SQLITE).await,
        Err(Error::Led { .. })
    ));
    let after = contents(&*term, "").await;
    term.resign().await;

    copy(&seat.state, &shared, SQLITE).await.unwrap();
    assert_eq!(seat.state.location().unwrap(), Location::Sqlite);
    assert_eq!(contents(&*seat.reader(), "").await, after);
    tokio::select! {
        _ = standby.campaign() => panic!("it leads the old store"),
        () = until(async || standby.hindrance().is_some_and(|error| error.to_string().contains("out of date"))) => {}
    }
    assert_says(other.try_election().await, "out of date");
    assert_says(other.writer().await, "out of date");
    assert_says(other.reader().list("").await, "out of date");
    assert_says(other.choose("sqlite").await, "adm admin store copy");
    assert_says(copy(&other.state, &shared, SQLITE).await, "out of date");

    // As if the first machine were lost.
    copy(&other.state, &shared, &shared).await.unwrap();
    assert_eq!(contents(&*other.lead().await, "").await, after);
}

#[tokio::test]
async fn a_copy_overwrites_no_cluster_and_waits_for_no_operator() {
    let etcd = Etcd::start(1);
    let (theirs, ours) = (Seat::at("a", &etcd.location("")).await, Seat::new("b"));
    theirs.found_cluster().await;
    ours.found_cluster().await;
    let (shared, before) = (parse(&etcd.location("")), etcd.keys());
    assert_says(
        copy(&ours.state, SQLITE, &shared).await,
        "holds a cluster already",
    );
    assert_says(
        ours.choose(&etcd.location("")).await,
        "adm admin store copy",
    );
    assert_eq!(etcd.keys(), before);

    let _running = theirs.state.lock().unwrap();
    assert!(matches!(
        copy(&theirs.state, &shared, SQLITE).await,
        Err(Error::Held(_))
    ));
}

#[tokio::test]
async fn a_copy_that_was_cut_off_is_repeated() {
    let etcd = Etcd::start(1);
    let (route, seat) = (etcd.route(), Seat::new("a"));
    seat.found_cluster().await;
    seat.writer()
        .await
        .unwrap()
        .commit(vec![put("big", None, &noise(3 << 20))])
        .await
        .unwrap();
    let before = contents(&*seat.reader(), "").await;

    route.cut_after(3 << 19);
    let failing = parse(&etcd.location_through(&route, LONG_LEASE));
    let direct = parse(&etcd.location(LONG_LEASE));
    tokio::select! {
        result = copy(&seat.state, SQLITE, &failing) => panic!("{result:?}"),
        () = until(async || etcd.keys().iter().any(|key| key.contains("@record/"))) => {}
    }
    etcd.ctl(&["del", "/adm/@election/leader"]);
    assert!(contents(&*seat.reader(), "").await == before);
    copy(&seat.state, SQLITE, &direct).await.unwrap();

    // As if it had been cut off just before the end.
    std::fs::remove_file(seat.state.path().join("adm.store")).unwrap();
    assert_says(seat.writer().await, "out of date");
    assert_eq!(
        copy(&seat.state, SQLITE, &direct).await.unwrap(),
        before.len()
    );
    assert!(contents(&*seat.reader(), "").await == before);
}
