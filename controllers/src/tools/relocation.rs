//! When a state directory may turn to another store, so that a cluster's state is always in use in one place only.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Where a store is, without the means to get in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Place {
    /// `MACHINE:PATH`.
    File(String),
    Etcd {
        members: Vec<String>,
        prefix: String,
    },
}

impl Place {
    /// Members come and go, so one in common is enough.
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Etcd { members, prefix },
                Self::Etcd {
                    members: others,
                    prefix: other,
                },
            ) => prefix == other && members.iter().any(|member| others.contains(member)),
            _ => self == other,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File(path) => out.write_str(path),
            Self::Etcd { members, prefix } => write!(out, "etcd at {}{prefix}", members.join(",")),
        }
    }
}

/// Keeps a store out of use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Seal {
    MovedTo(Place),
    ArrivingFrom(Place),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holding {
    Nothing,
    /// A shared store has a name of its own, which is the same by whatever route it is reached.
    Cluster {
        shared_name: Option<String>,
    },
    Sealed(Seal),
    /// It does not answer.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Side {
    pub place: Place,
    pub holding: Holding,
}

impl Side {
    fn is(&self, other: &Self) -> bool {
        let is_named = matches!(
            self.holding,
            Holding::Cluster {
                shared_name: Some(_)
            }
        );
        self.place.is(&other.place) || (is_named && self.holding == other.holding)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Objection {
    #[error(
        "{stale} is out of date, since its state was moved to {to}; use that store, or move it back with `adm admin store copy`. If that store is lost for good, copy this one onto itself"
    )]
    Stale { stale: Place, to: Place },
    #[error("the copy from {from} to {to} was cut off; run `adm admin store copy` again")]
    Unfinished { from: Place, to: Place },
    #[error(
        "{wanted} is not seen to hold the cluster's state, which was last in {held}; move it with `adm admin store copy`, or pass another `--state` to leave it behind"
    )]
    Abandons { held: Place, wanted: Place },
    #[error("{0} holds a cluster already; copy to an empty store")]
    Occupied(Place),
    #[error("{0} holds no cluster, so there is nothing to copy")]
    Empty(Place),
    #[error("{0} is both the source and the target")]
    Same(Place),
}

impl Seal {
    pub fn objection(self, sealed: Place) -> Objection {
        match self {
            Self::MovedTo(to) => Objection::Stale { stale: sealed, to },
            Self::ArrivingFrom(from) => Objection::Unfinished { from, to: sealed },
        }
    }
}

/// Whether a state directory that uses `current` may use `wanted` instead, with nothing copied.
pub fn switch(current: &Side, wanted: &Side) -> Result<(), Objection> {
    let abandons = |held: &Place| {
        Err(Objection::Abandons {
            held: held.clone(),
            wanted: wanted.place.clone(),
        })
    };
    match (&current.holding, &wanted.holding) {
        (_, Holding::Sealed(seal)) => Err(seal.clone().objection(wanted.place.clone())),
        _ if current.is(wanted) => Ok(()),
        (Holding::Nothing | Holding::Sealed(Seal::ArrivingFrom(_)), _) => Ok(()),
        (Holding::Cluster { .. }, _) => abandons(&current.place),
        (_, Holding::Cluster { .. }) => Ok(()),
        (Holding::Sealed(Seal::MovedTo(to)), Holding::Unknown) if to.is(&wanted.place) => Ok(()),
        (Holding::Sealed(Seal::MovedTo(to)), _) => abandons(to),
        (Holding::Unknown, _) => abandons(&current.place),
    }
}

/// What is left to do of a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remaining {
    Everything,
    /// The target is in use already, and only the state directory does not know.
    Remembering,
    /// The source is the target, and is to be used again though it is out of date.
    Unsealing,
}

/// `current` is the store that the state directory uses.
pub fn copy(current: &Side, from: &Side, to: &Side) -> Result<Remaining, Objection> {
    if matches!(current.holding, Holding::Cluster { .. }) && !current.is(from) && !current.is(to) {
        return Err(Objection::Abandons {
            held: current.place.clone(),
            wanted: to.place.clone(),
        });
    }
    match (&from.holding, &to.holding) {
        (Holding::Sealed(Seal::MovedTo(_)), _) if from.is(to) => Ok(Remaining::Unsealing),
        _ if from.is(to) => Err(Objection::Same(to.place.clone())),
        (Holding::Sealed(Seal::MovedTo(moved)), target) if moved.is(&to.place) => match target {
            Holding::Cluster { .. } => Ok(Remaining::Remembering),
            Holding::Sealed(seal @ Seal::MovedTo(_)) => {
                Err(seal.clone().objection(to.place.clone()))
            }
            Holding::Sealed(Seal::ArrivingFrom(source)) if !source.is(&from.place) => {
                Err(Objection::Unfinished {
                    from: source.clone(),
                    to: to.place.clone(),
                })
            }
            _ => Ok(Remaining::Everything),
        },
        (Holding::Sealed(seal), _) => Err(seal.clone().objection(from.place.clone())),
        (Holding::Nothing | Holding::Unknown, _) => Err(Objection::Empty(from.place.clone())),
        (_, Holding::Cluster { .. } | Holding::Unknown) => {
            Err(Objection::Occupied(to.place.clone()))
        }
        _ => Ok(Remaining::Everything),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(member: &str) -> Place {
        Place::Etcd {
            members: vec![member.into()],
            prefix: "/adm".into(),
        }
    }

    fn side(member: &str, holding: Holding) -> Side {
        Side {
            place: place(member),
            holding,
        }
    }

    fn cluster(name: &str) -> Holding {
        Holding::Cluster {
            shared_name: Some(name.into()),
        }
    }

    fn moved(to: &str) -> Holding {
        Holding::Sealed(Seal::MovedTo(place(to)))
    }

    fn arriving(from: &str) -> Holding {
        Holding::Sealed(Seal::ArrivingFrom(place(from)))
    }

    #[test]
    fn a_switch_never_leaves_a_cluster_behind_or_returns_to_a_stale_one() {
        use Holding::{Nothing, Unknown};
        for (current, wanted, allowed) in [
            (Nothing, Unknown, true),
            (Nothing, cluster("x"), true),
            (Nothing, moved("c"), false),
            (Nothing, arriving("c"), false),
            (cluster("x"), cluster("x"), true),
            (cluster("x"), cluster("y"), false),
            (cluster("x"), Nothing, false),
            (cluster("x"), Unknown, false),
            (Unknown, cluster("x"), true),
            (Unknown, Nothing, false),
            (moved("b"), Unknown, true),
            (moved("c"), Unknown, false),
            (moved("b"), Nothing, false),
            (moved("c"), cluster("x"), true),
        ] {
            let (current, wanted) = (side("a", current), side("b", wanted));
            assert_eq!(
                switch(&current, &wanted).is_ok(),
                allowed,
                "{current:?} to {wanted:?}"
            );
        }
        assert_eq!(switch(&side("a", Unknown), &side("a", Unknown)), Ok(()));
    }

    #[test]
    fn a_copy_goes_on_from_wherever_it_was_cut_off_and_makes_no_twin() {
        use Remaining::{Everything, Remembering};
        for (from, to, remaining) in [
            (cluster("x"), Holding::Nothing, Some(Everything)),
            (cluster("x"), arriving("a"), Some(Everything)),
            (moved("b"), arriving("a"), Some(Everything)),
            (moved("b"), cluster("y"), Some(Remembering)),
            (cluster("x"), moved("a"), Some(Everything)),
            (cluster("x"), cluster("y"), None),
            (moved("c"), Holding::Nothing, None),
            (moved("b"), moved("c"), None),
            (moved("b"), arriving("c"), None),
            (arriving("c"), Holding::Nothing, None),
            (Holding::Nothing, Holding::Nothing, None),
        ] {
            let (from, to) = (side("a", from), side("b", to));
            assert_eq!(
                copy(&from, &from, &to).ok(),
                remaining,
                "{from:?} to {to:?}"
            );
        }
        let stale = side("a", moved("b"));
        assert_eq!(
            copy(&side("b", Holding::Unknown), &stale, &stale),
            Ok(Remaining::Unsealing)
        );
        assert!(copy(&side("b", cluster("x")), &stale, &stale).is_err());
    }
}
