//! Lists of users and groups, as Hadoop writes them: `"alice,bob ops"`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::names::{GroupName, UserName};

/// The default allows nobody.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acl {
    pub all: bool,
    pub users: BTreeSet<UserName>,
    pub groups: BTreeSet<GroupName>,
}

fn halves(text: &str) -> [&str; 2] {
    text.split_once(' ').unwrap_or((text, "")).into()
}

fn names(half: &str) -> impl Iterator<Item = &str> {
    half.split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty())
}

impl Acl {
    /// Users come before the first space, and groups after it. Every text is an ACL.
    pub fn parse(text: &str) -> Self {
        let [users, groups] = halves(text);
        if users.trim() == "*" || groups.trim() == "*" {
            return Self {
                all: true,
                ..Self::default()
            };
        }
        Self {
            all: false,
            users: names(users).map(Into::into).collect(),
            groups: names(groups).map(Into::into).collect(),
        }
    }

    pub fn allows(&self, user: &UserName, groups: &BTreeSet<GroupName>) -> bool {
        self.all || self.users.contains(user) || !self.groups.is_disjoint(groups)
    }

    /// Where `text` does not mean what it seems to.
    pub(crate) fn traps_in(text: &str) -> Vec<String> {
        let (acl, [users, groups]) = (Self::parse(text), halves(text));
        let mut traps = acl.traps();
        if acl.all && text.trim() != "*" {
            traps.push(format!(
                "`{text}` stands for everyone, and its names count for nothing"
            ));
        } else if let Some(first) = names(groups).next()
            && users.ends_with(',')
        {
            traps.push(format!("the space makes `{first}` a group, and not a user"));
        }
        traps
    }

    pub(crate) fn traps(&self) -> Vec<String> {
        let users = self.users.iter().map(|user| ("user", user.as_str()));
        let trap = |(sort, name): (&str, &str)| match name {
            _ if name.contains('*') => Some(format!(
                "`{name}` is only a {sort}'s name here, and no pattern"
            )),
            _ if name.contains(|letter: char| letter.is_whitespace() || letter == ',') => {
                Some(format!("{name:?} is the name of one {sort}"))
            }
            _ => None,
        };
        users
            .chain(self.groups.iter().map(|group| ("group", group.as_str())))
            .filter_map(trap)
            .collect()
    }
}
