//! From the text of a policy file to a policy.

use std::collections::BTreeSet;

use super::{AccessPolicy, ServiceAcl};
use crate::model::acl::Acl;
use crate::model::caller::Service;
use crate::model::diagnostic::{Code, Diagnostic, Position};
use crate::model::names::{FileName, UserName};
use crate::spec::manifest::node::{Entry, Value};
use crate::spec::manifest::{Node, Reader, yaml};
use crate::state::roster::Roster;

/// What the operator's machine knows.
pub trait SystemNames {
    fn is_only_a_group(&self, name: &UserName) -> bool;
}

pub(crate) struct PolicyReader<'a> {
    pub reader: Reader,
    system: &'a dyn SystemNames,
}

impl AccessPolicy {
    /// A policy is whole or ignored: there is none if any diagnostic is an error.
    pub fn read(
        file: &FileName,
        text: &str,
        system: &dyn SystemNames,
    ) -> (Option<Self>, Vec<Diagnostic>) {
        let mut policy = PolicyReader {
            reader: Reader::default(),
            system,
        };
        let read = match yaml::parse(file, text, &mut policy.reader.report).as_deref() {
            None => None,
            Some([document]) => Some(policy.document(document)),
            // Saving in place empties a file first, and that must not take excluded hosts back.
            Some([]) => {
                let help = "write `admins: \"\"` for a policy that allows nothing";
                policy.reader.error(
                    Code::HalfWritten,
                    &Position::start_of(file),
                    "the policy is empty",
                    help,
                );
                None
            }
            Some([_, second, ..]) => {
                policy
                    .reader
                    .invalid(second, "a policy is one document".into(), "remove `---`")
            }
        };
        let report = policy.reader.report;
        if report.errors() > 0 {
            return (None, report.finish());
        }
        (read, report.finish())
    }
}

impl PolicyReader<'_> {
    fn document(&mut self, node: &Node) -> AccessPolicy {
        let known = [
            "admins",
            "services",
            "proxyUsers",
            "groups",
            "nodes",
            "scheduling",
        ];
        let fields = self.reader.fields(node, "the policy", &known);
        let [admins, services, proxy_users, groups, nodes, scheduling] =
            known.map(|name| fields.get(name));
        let proxy_users = self.entries(proxy_users);
        let groups = self.entries(groups);
        AccessPolicy {
            admins: admins.map(|node| self.acl(node)).unwrap_or_default(),
            services: services
                .map(|node| self.services(node))
                .unwrap_or_default()
                .into_iter()
                .collect(),
            proxy_users: proxy_users
                .iter()
                .map(|entry| (entry.key.as_str().into(), self.acl(&entry.node)))
                .collect(),
            groups: groups
                .iter()
                .map(|entry| (entry.key.as_str().into(), self.names(Some(&entry.node))))
                .collect(),
            queues: scheduling
                .map(|node| self.scheduling(node))
                .unwrap_or_default(),
            nodes: nodes.map(|node| self.roster(node)).unwrap_or_default(),
        }
    }

    pub fn entries<'a>(&mut self, node: Option<&'a Node>) -> &'a [Entry] {
        node.map(|node| self.reader.entries(node))
            .unwrap_or_default()
    }

    fn names<T: From<String> + Ord>(&mut self, node: Option<&Node>) -> BTreeSet<T> {
        let items = node.map(|node| self.reader.items(node)).unwrap_or_default();
        items
            .iter()
            .filter_map(|item| self.reader.text(item))
            .map(T::from)
            .collect()
    }

    fn services(&mut self, node: &Node) -> Vec<(Service, ServiceAcl)> {
        let known: [&str; Service::ALL.len()] = [
            "read",
            "submit",
            "approve",
            "lease",
            "credentials",
            "logs",
            "admin",
        ];
        let fields = self.reader.fields(node, "`services`", &known);
        let service = |(service, name)| Some((service, self.service(fields.get(name)?)));
        Service::ALL
            .into_iter()
            .zip(known)
            .filter_map(service)
            .collect()
    }

    /// An ACL alone stands for `allow`.
    fn service(&mut self, node: &Node) -> ServiceAcl {
        if !matches!(node.value, Value::Map(_))
            || node.get("users").or(node.get("groups")).is_some()
        {
            return ServiceAcl {
                allow: Some(self.acl(node)),
                blocked: Acl::default(),
            };
        }
        let fields = self.reader.fields(node, "a service", &["allow", "blocked"]);
        let [allow, blocked] =
            ["allow", "blocked"].map(|name| fields.get(name).map(|node| self.acl(node)));
        ServiceAcl {
            allow,
            blocked: blocked.unwrap_or_default(),
        }
    }

    pub fn acl(&mut self, node: &Node) -> Acl {
        let plain = "write `{users: [alice, bob], groups: [ops]}`, or `\"*\"` for everyone";
        let (acl, traps) = match node.value {
            Value::Map(_) => {
                let fields = self.reader.fields(node, "an ACL", &["users", "groups"]);
                let acl = Acl {
                    all: false,
                    users: self.names(fields.get("users")),
                    groups: self.names(fields.get("groups")),
                };
                let traps = acl.traps();
                (acl, traps)
            }
            Value::List(_) | Value::Null => {
                return self
                    .reader
                    .invalid(node, format!("{} is no ACL", node.describe()), plain)
                    .unwrap_or_default();
            }
            Value::Text(_) | Value::Literal(..) => {
                let text = self.reader.text(node).unwrap_or_default();
                (Acl::parse(&text), Acl::traps_in(&text))
            }
        };
        let groups = acl
            .users
            .iter()
            .filter(|name| self.system.is_only_a_group(name));
        let groups = groups.map(|name| {
            format!("`{name}` stands for a user here, but this machine has only such a group")
        });
        for message in traps.into_iter().chain(groups) {
            self.reader.report.add(Diagnostic::warning(
                Code::MisleadingAcl,
                &node.at,
                message,
                plain,
            ));
        }
        acl
    }

    fn roster(&mut self, node: &Node) -> Roster {
        let fields = self.reader.fields(node, "`nodes`", &["include", "exclude"]);
        Roster {
            include: self.names(fields.get("include")),
            exclude: self.names(fields.get("exclude")),
        }
    }
}
