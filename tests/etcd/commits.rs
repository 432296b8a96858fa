//! What is stored, and how it outlasts lost answers, lost members and a writer that is cut off.

use adm::store::Error;
use adm_rig::etcd::Etcd;

use crate::fixture::{LONG_LEASE, Seat, assert_says, contents, delete, noise, put, soon, until};

async fn contract(seat: Seat) {
    let (store, reader) = (seat.writer().await.unwrap(), seat.reader());
    let old = store.commit(vec![put("a", None, "1")]).await.unwrap();
    store
        .commit(vec![delete("a", Some(old)), delete("never", None)])
        .await
        .unwrap();
    let new = store.commit(vec![put("a", None, "2")]).await.unwrap();
    for wrong in [
        put("a", None, "3"),
        put("a", Some(old), "3"),
        delete("a", Some(old)),
        put("absent", Some(new), "3"),
    ] {
        let result = store.commit(vec![put("b", None, "3"), wrong.clone()]).await;
        assert!(
            matches!(&result, Err(Error::Conflict(key)) if *key == wrong.key),
            "{wrong:?}: {result:?}"
        );
        assert_eq!(contents(&*reader, "").await, ["a=2"]);
    }
    assert_eq!(reader.list("a").await.unwrap()[0].version, new);

    let odd = ["a", "a b", "a#0", "a%23", "a/é"];
    let mut writes = vec![delete("a", Some(new)), put("b", None, "")];
    writes.extend(odd.map(|key| put(key, None, key)));
    let version = store.commit(writes).await.unwrap();
    assert_eq!(
        contents(&*reader, "a").await,
        odd.map(|key| format!("{key}={key}"))
    );
    assert_eq!(contents(&*reader, "a#").await, ["a#0=a#0"]);
    store
        .commit(odd.map(|key| delete(key, Some(version))).into())
        .await
        .unwrap();
    assert_eq!(contents(&*reader, "").await, ["b="]);

    let count = async |key| {
        let mut version = None;
        for number in 1..=10 {
            version = Some(
                store
                    .commit(vec![put(key, version, &number.to_string())])
                    .await
                    .unwrap(),
            );
        }
    };
    tokio::join!(count("count/x"), count("count/y"));
    assert_eq!(
        contents(&*store, "count/").await,
        ["count/x=10", "count/y=10"]
    );
    assert!(matches!(
        reader.commit(vec![put("c", None, "")]).await,
        Err(Error::Deposed)
    ));
}

#[tokio::test]
async fn both_stores_keep_one_contract() {
    contract(Seat::at("a", "sqlite").await).await;
    let etcd = Etcd::start(1);
    contract(Seat::at("a", &etcd.location(LONG_LEASE)).await).await;
}

#[tokio::test]
async fn a_commit_far_beyond_etcds_limits_is_seen_whole_or_not_at_all() {
    let etcd = Etcd::start(1);
    let seat = Seat::at("a", &etcd.location(LONG_LEASE)).await;
    let (term, reader, big) = (seat.lead().await, seat.reader(), noise(24 << 20));
    let keys =
        |group: &'static str| (0..1500).map(move |number| format!("small/{group}{number:04}"));
    let first = term
        .commit(keys("old").map(|key| put(&key, None, "old")).collect())
        .await
        .unwrap();

    let mut writes: Vec<_> = keys("old").map(|key| delete(&key, Some(first))).collect();
    writes.extend(
        keys("new")
            .map(|key| put(&key, None, "new"))
            .chain([put("big", None, &big)]),
    );
    let watch = until(async || {
        let seen = reader.list("small/").await.unwrap();
        assert!(seen.len() == 1500 && seen.iter().all(|entry| entry.value == seen[0].value));
        seen[0].value == "new"
    });
    let (second, ()) = tokio::join!(term.commit(writes), watch);
    assert!(reader.list("big").await.unwrap()[0].value == big);

    let second = second.unwrap();
    let mut writes: Vec<_> = keys("new").map(|key| delete(&key, Some(second))).collect();
    writes.push(put("big", Some(second), "small"));
    term.commit(writes).await.unwrap();
    assert_eq!(
        etcd.keys()
            .iter()
            .filter(|key| key.contains("@record/"))
            .count(),
        1
    );
}

#[tokio::test]
async fn what_a_writer_left_halfway_is_never_seen_and_is_swept_by_the_next() {
    let etcd = Etcd::start(1);
    let route = etcd.route();
    let first = Seat::at("a", &etcd.location_through(&route, LONG_LEASE))
        .await
        .lead()
        .await;
    let version = first
        .commit(vec![put("a", None, "kept"), put("b", None, "kept")])
        .await
        .unwrap();
    let records = || {
        etcd.keys()
            .into_iter()
            .filter(|key| key.contains("@record/"))
            .count()
    };

    route.cut_after(3 << 19);
    let writes = vec![
        put("a", Some(version), "lost"),
        delete("b", Some(version)),
        put("c", None, &noise(4 << 20)),
    ];
    tokio::select! {
        result = first.commit(writes) => panic!("{result:?}"),
        () = until(async || records() > 2) => {}
    }
    etcd.ctl(&["del", "/adm/@election/leader"]);

    let second = Seat::at("b", &etcd.location(LONG_LEASE)).await.lead().await;
    assert_eq!(contents(&*second, "").await, ["a=kept", "b=kept"]);
    second.commit(vec![put("d", None, "new")]).await.unwrap();
    assert_eq!(contents(&*second, "").await, ["a=kept", "b=kept", "d=new"]);
    assert_eq!(records(), 3);
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_is_made_once_and_is_no_conflict() {
    let etcd = Etcd::start(1);
    let route = etcd.route();
    let term = Seat::at("a", &etcd.location_through(&route, LONG_LEASE))
        .await
        .lead()
        .await;
    let reader = Seat::at("b", &etcd.location("")).await.reader();
    let first = term.commit(vec![put("a", None, "1")]).await.unwrap();

    route.lose_replies();
    let mend = async {
        until(async || contents(&*reader, "").await == ["a=2"]).await;
        route.restore();
    };
    let (second, ()) = tokio::join!(soon(term.commit(vec![put("a", Some(first), "2")])), mend);
    assert_eq!(second.unwrap(), first + 1);
    term.commit(vec![put("a", Some(first + 1), "3")])
        .await
        .unwrap();
    assert_eq!(contents(&*reader, "").await, ["a=3"]);
}

#[tokio::test]
async fn a_newer_format_is_refused_untouched() {
    let etcd = Etcd::start(1);
    let seat = Seat::at("a", &etcd.location("")).await;
    etcd.ctl(&["put", "/adm/@format", r#"{"format": 999}"#]);
    assert_says(seat.choose(&etcd.location("")).await, "has format 999");
    assert_says(seat.try_election().await, "has format 999");
    assert_says(seat.writer().await, "has format 999");
    assert_says(seat.reader().list("").await, "has format 999");
    assert_eq!(etcd.keys(), ["/adm/@format"]);
}

#[tokio::test]
async fn history_is_compacted_only_when_etcd_fills_up() {
    let etcd = Etcd::start(1);
    let has_history = || etcd.try_ctl(&["get", "--rev=1", "/"]).is_ok();
    let roomy = Seat::at("a", &etcd.location("lease=10m&history=1s"))
        .await
        .lead()
        .await;
    let version = roomy.commit(vec![put("a", None, "1")]).await.unwrap();
    tokio::time::sleep(std::time::Duration::from_millis(2200)).await;
    assert!(has_history());
    roomy.resign().await;

    let cramped = Seat::at("b", &etcd.location("lease=10m&history=1s&quota=1KiB"))
        .await
        .lead()
        .await;
    until(async || !has_history()).await;
    cramped
        .commit(vec![put("a", Some(version), "2")])
        .await
        .unwrap();
}

#[tokio::test]
async fn erasing_leaves_the_neighbours_and_no_candidate_starts_afresh() {
    let etcd = Etcd::start(1);
    let inner = Seat::at(
        "inner",
        &etcd.location(LONG_LEASE).replace("/adm?", "/adm/record?"),
    )
    .await;
    inner.found_cluster().await;
    let before = etcd.keys();
    let term = Seat::at("a", &etcd.location(LONG_LEASE)).await.lead().await;
    term.commit(vec![put("a", None, "1")]).await.unwrap();
    let standby = Seat::at("b", &etcd.location("")).await.election().await;

    term.erase().await.unwrap();
    assert!(matches!(
        term.commit(vec![put("b", None, "1")]).await,
        Err(Error::Deposed)
    ));
    tokio::select! {
        _ = standby.campaign() => panic!("it leads an erased store"),
        () = until(async || standby.hindrance().is_some_and(|error| error.to_string().contains("erased"))) => {}
    }
    assert_eq!(etcd.keys(), before);
}
