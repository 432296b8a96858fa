//! What each release of CubeFS asks of an upgrade to it, from its changelog and upgrade guide.

use crate::model::image::Version;
use crate::model::role::Role::{self, DataNode, Master, MetaNode};

pub struct Release {
    pub version: Version,
    /// The oldest version that may be upgraded straight to this one.
    pub from: Version,
    /// All other roles are CubeFS's clients, and so go last.
    pub order: [Role; 3],
    /// What an upgrade from an earlier series must do besides.
    pub extra: Option<Extra>,
    pub note: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extra {
    /// Metanodes roll with `raftSyncSnapFormatVersion: 0`, and then again without it.
    OldSnapshotFormat,
    /// The masters label all that exists with a media type before any node is upgraded.
    MediaType,
}

const META_FIRST: [Role; 3] = [Master, MetaNode, DataNode];
const DATA_FIRST: [Role; 3] = [Master, DataNode, MetaNode];

const fn release(
    version: Version,
    from: Version,
    order: [Role; 3],
    extra: Option<Extra>,
) -> Release {
    Release {
        version,
        from,
        order,
        extra,
        note: None,
    }
}

/// Oldest first. A row also stands for the versions up to the next, and the last for the rest of its series.
pub static RELEASES: [Release; 7] = [
    release(
        Version(3, 3, 0),
        Version(0, 0, 0),
        META_FIRST,
        Some(Extra::OldSnapshotFormat),
    ),
    release(
        Version(3, 4, 0),
        Version(3, 3, 0),
        META_FIRST,
        Some(Extra::OldSnapshotFormat),
    ),
    release(
        Version(3, 5, 0),
        Version(3, 4, 0),
        DATA_FIRST,
        Some(Extra::MediaType),
    ),
    release(Version(3, 5, 1), Version(3, 5, 0), META_FIRST, None),
    release(Version(3, 5, 2), Version(3, 5, 0), META_FIRST, None),
    Release {
        note: Some(
            "from v3.5.3 a deleted volume is kept for 48 hours, unless the masters set `enableDirectDeleteVol`",
        ),
        ..release(Version(3, 5, 3), Version(3, 5, 0), DATA_FIRST, None)
    },
    release(Version(3, 6, 0), Version(3, 5, 0), META_FIRST, None),
];

pub fn newest() -> Version {
    RELEASES[RELEASES.len() - 1].version
}

pub fn row(version: Version) -> &'static Release {
    RELEASES
        .iter()
        .rfind(|release| release.version <= version)
        .unwrap_or(&RELEASES[0])
}

/// The versions to pass through between `from` and `to`; none if the upgrade may go straight.
pub fn hops(from: Version, to: Version) -> Vec<Version> {
    let needed = std::iter::successors(Some(row(to).from), |hop| Some(row(*hop).from));
    let mut hops: Vec<_> = needed.take_while(|hop| from < *hop).collect();
    hops.reverse();
    hops
}

pub fn needs(extra: Extra, from: Version, to: Version) -> bool {
    let crossed = |release: &&Release| from < release.version && release.version <= to;
    RELEASES
        .iter()
        .filter(crossed)
        .any(|release| release.extra == Some(extra))
}

#[test]
fn a_skipped_hop_gives_the_whole_path() {
    assert_eq!(
        hops(Version(3, 2, 1), Version(3, 5, 3)),
        [Version(3, 3, 0), Version(3, 4, 0), Version(3, 5, 0)]
    );
    assert_eq!(hops(Version(3, 4, 0), Version(3, 5, 1)), [Version(3, 5, 0)]);
    assert_eq!(hops(Version(3, 3, 2), Version(3, 4, 0)), []);
    assert_eq!(hops(Version(3, 5, 0), Version(3, 5, 9)), []);
}
