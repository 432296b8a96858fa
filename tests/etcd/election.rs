//! Who leads, and when that ends.

use std::time::Duration;

use adm::store::Error;
use adm_rig::etcd::Etcd;
use futures_util::FutureExt;

use crate::fixture::{LONG_LEASE, Seat, assert_says, contents, put, soon, until};

#[tokio::test]
async fn a_leader_that_is_cut_off_stops_before_its_rival_wins() {
    let etcd = Etcd::start(1);
    let route = etcd.route();
    let election = Seat::at("a", &etcd.location_through(&route, "lease=6s"))
        .await
        .election()
        .await;
    let first = soon(election.campaign()).await;
    // A restarted process has the same name, and no better claim.
    let rival = Seat::at("a", &etcd.location(LONG_LEASE))
        .await
        .election()
        .await;
    let version = first.commit(vec![put("a", None, "first")]).await.unwrap();

    route.cut();
    let take_over = async {
        let second = soon(rival.campaign()).await;
        assert!(!first.is_held());
        second
    };
    let (stuck, second) = tokio::join!(
        soon(first.commit(vec![put("a", Some(version), "late")])),
        take_over
    );
    assert!(matches!(stuck, Err(Error::Deposed)), "{stuck:?}");
    assert_eq!(second.shared_name(), first.shared_name());

    route.restore();
    second
        .commit(vec![put("a", Some(version), "second")])
        .await
        .unwrap();
    second.resign().await;
    assert_eq!(
        contents(&*soon(election.campaign()).await, "").await,
        ["a=second"]
    );
    assert!(!first.is_held());
}

#[tokio::test]
async fn etcd_itself_refuses_a_writer_that_does_not_know_that_it_is_deposed() {
    let etcd = Etcd::start(1);
    let route = etcd.route();
    let first = Seat::at("a", &etcd.location_through(&route, LONG_LEASE))
        .await
        .lead()
        .await;
    let version = first.commit(vec![put("a", None, "first")]).await.unwrap();
    route.lose_replies();
    etcd.ctl(&["del", "/adm/@election/leader"]);
    let second = Seat::at("b", &etcd.location(LONG_LEASE)).await.lead().await;
    route.restore();

    let late = soon(first.commit(vec![put("a", Some(version), "late")])).await;
    assert!(matches!(late, Err(Error::Deposed)), "{late:?}");
    assert!(!first.is_held());
    assert_eq!(contents(&*second, "").await, ["a=first"]);
}

#[tokio::test]
async fn the_lead_outlasts_a_blocked_runtime_a_silent_member_and_the_death_of_etcds_leader() {
    let mut etcd = Etcd::start(3);
    let route = etcd.route();
    let seat = Seat::at("a", &etcd.location_through(&route, "lease=15s")).await;
    let term = seat.lead().await;
    let version = term.commit(vec![put("a", None, "1")]).await.unwrap();

    route.cut_one(0);
    // Longer than the term lasts without a keep-alive.
    std::thread::sleep(Duration::from_millis(10_100));
    let version = term
        .commit(vec![put("a", Some(version), "2")])
        .await
        .unwrap();

    route.restore();
    etcd.kill(etcd.leading_member());
    term.commit(vec![put("a", Some(version), "3")])
        .await
        .unwrap();
    assert_eq!(contents(&*seat.reader(), "").await, ["a=3"]);
    assert!(term.is_held());
}

#[tokio::test]
async fn a_handover_goes_to_the_candidate_that_asked() {
    let etcd = Etcd::start(1);
    let location = etcd.location(LONG_LEASE);
    let a = Seat::at("a", &location).await;
    let b = Seat::at("b", &location).await;
    let (leader, heir) = (a.election().await, b.election().await);
    assert_eq!(heir.leader().await.unwrap(), None);
    let first = soon(leader.campaign()).await;
    assert_eq!(heir.leader().await.unwrap().as_ref(), Some(&a.candidate));
    assert!(matches!(b.writer().await, Err(Error::Led { leader, .. }) if leader == a.candidate));
    assert!(first.asked_to_yield().now_or_never().is_none());

    heir.ask_for_handover().await.unwrap();
    soon(first.asked_to_yield()).await;
    first.resign().await;
    assert!(!first.is_held());
    assert_says(a.writer().await, "b leads");
    let second = tokio::select! {
        _ = leader.campaign() => panic!("the old leader won"),
        second = soon(heir.campaign()) => second,
    };

    // The request is used up, and a term that is dropped makes way at once.
    let (third, ()) = tokio::join!(soon(leader.campaign()), async { drop(second) });
    assert!(third.is_held());
}

#[tokio::test]
async fn a_handover_that_nobody_takes_up_lapses() {
    let etcd = Etcd::start(1);
    Seat::at("gone", &etcd.location("lease=2s"))
        .await
        .election()
        .await
        .ask_for_handover()
        .await
        .unwrap();
    let term = Seat::at("a", &etcd.location(LONG_LEASE)).await.lead().await;
    assert!(term.is_held());
}

#[tokio::test]
async fn an_etcd_that_is_away_at_the_start_is_waited_for() {
    let mut etcd = Etcd::start(1);
    etcd.kill(0);
    let (location, corrected) = (etcd.location(""), Seat::new("corrected"));
    let (seat, ()) = tokio::join!(
        Seat::at("a", &location),
        corrected.choose(&location).map(Result::unwrap)
    );
    // It never answered, so nothing can be left behind in it.
    corrected.choose("sqlite").await.unwrap();

    let reader = seat.reader();
    let (election, read) = tokio::join!(seat.election(), reader.list(""));
    assert!(matches!(read, Err(Error::Away { .. })), "{read:?}");
    etcd.restart(0);
    let term = soon(election.campaign()).await;
    until(async || election.leader().await.is_ok_and(|leader| leader.is_some())).await;
    assert!(term.is_held() && election.hindrance().is_none());
}
