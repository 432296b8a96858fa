//! ACLs, and the policy file.

use adm_controllers::model::acl::Acl;
use adm_controllers::model::caller::{Caller, Service};
use adm_controllers::model::diagnostic::{Diagnostic, Level};
use adm_controllers::model::names::UserName;
use adm_controllers::tools::access::{AccessPolicy, Denial, Section, SystemNames};

struct OnlyGroupOps;

impl SystemNames for OnlyGroupOps {
    fn is_only_a_group(&self, name: &UserName) -> bool {
        name.as_str() == "ops"
    }
}

pub fn read(text: &str) -> (Option<AccessPolicy>, Vec<Diagnostic>) {
    AccessPolicy::read(&"policy.yaml".into(), text, &OnlyGroupOps)
}

pub fn policy(text: &str) -> AccessPolicy {
    let (policy, diagnostics) = read(text);
    assert_eq!(diagnostics, []);
    policy.unwrap()
}

pub fn caller(user: &str, groups: &[&str]) -> Caller {
    Caller {
        user: user.into(),
        groups: groups.iter().map(|group| (*group).into()).collect(),
        superuser: user == "root",
        primary_group: groups.first().map(|group| (*group).into()),
        admin: false,
    }
}

fn services(policy: &AccessPolicy, caller: &Caller) -> String {
    let allowed = Service::ALL
        .into_iter()
        .filter(|service| policy.permit(caller, *service).is_ok());
    allowed
        .map(|service| service.to_string())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn the_first_space_parts_users_from_groups() {
    for (text, users, groups) in [
        (
            "ada,bo night,day",
            &["ada", "bo"][..],
            &["day", "night"][..],
        ),
        (" night", &[], &["night"]),
        ("night", &["night"], &[]),
        (",ada,,ada,  night , day,", &["ada"], &["day", "night"]),
        ("ada,*", &["*", "ada"], &[]),
        ("   ", &[], &[]),
    ] {
        let acl = Acl::parse(text);
        assert!(
            !acl.all
                && acl
                    .users
                    .iter()
                    .map(|user| user.as_str())
                    .eq(users.iter().copied()),
            "{text}: {acl:?}"
        );
        assert!(
            acl.groups
                .iter()
                .map(|group| group.as_str())
                .eq(groups.iter().copied()),
            "{text}: {acl:?}"
        );
    }
    for text in ["*", "  * ", "ada *", "* night"] {
        assert!(
            Acl::parse(text).allows(&"anyone".into(), &[].into()),
            "{text}"
        );
    }
    assert!(!Acl::parse("Ada Night").allows(&"ada".into(), &["night".into()].into()));
}

#[test]
fn an_acl_that_misleads_is_warned_of_and_still_read_as_hadoop_reads_it() {
    for (acl, warning) in [
        ("'ada *'", "stands for everyone"),
        ("'ada,*'", "`*` is only a user's name"),
        ("' dev-*'", "`dev-*` is only a group's name"),
        ("ada, bo", "makes `bo` a group"),
        ("ada night day", "\"night day\" is the name of one group"),
        ("\"ada\\tnight\"", "\"ada\\tnight\" is the name of one user"),
        ("  ops", "has only such a group"),
        ("{users: ['*']}", "`*` is only a user's name"),
        ("{users: ['ada,bo']}", "is the name of one user"),
    ] {
        let (policy, diagnostics) = read(&format!("# rights\nadmins: {acl}"));
        let [
            Diagnostic {
                at,
                level: Level::Warning,
                message,
                ..
            },
        ] = &diagnostics[..]
        else {
            panic!("{diagnostics:?}")
        };
        assert!(
            policy.is_some() && at.line == 2 && message.contains(warning),
            "{acl}: {message}"
        );
    }
    assert_eq!(
        policy("admins: 'ada,bo ops, dev'"),
        policy("admins: {users: [bo, ada], groups: [ops, dev]}")
    );
}

#[test]
fn all_is_closed_until_it_is_opened_and_a_blocked_list_wins() {
    let everything = "read submit approve lease credentials logs admin";
    assert_eq!(
        services(&AccessPolicy::default(), &caller("ada", &["root"])),
        ""
    );
    let policy = policy(
        "admins: ada,eve,fay
services:
  read: {allow: '*', blocked: 'root guests'}
  submit: {groups: [ops]}
  approve: bo
  admin: {allow: 'ada,bo,eve', blocked: eve}",
    );
    for (user, groups, allowed) in [
        ("root", &["guests"][..], everything),
        ("ada", &[], "read lease credentials logs admin"),
        ("bo", &["ops"], "read submit approve"),
        ("cy", &["ops", "guests"], "submit"),
        ("eve", &[], "read lease credentials logs"),
        ("fay", &[], "read lease credentials logs"),
    ] {
        assert_eq!(services(&policy, &caller(user, groups)), allowed, "{user}");
    }
    assert_eq!(
        policy.permit(&caller("bo", &[]), Service::Admin),
        Err(Denial::NoAdmin("bo".into()))
    );
}

#[test]
fn a_proxy_acts_only_for_those_listed_and_never_for_a_superuser() {
    let policy = policy("proxyUsers: {portal: ' dev', any: '*'}");
    let may = |proxy, user, groups| {
        policy
            .permit_proxy(&caller(proxy, &[]), &caller(user, groups))
            .is_ok()
    };
    assert!(may("portal", "ada", &["dev"]) && may("any", "bo", &[]) && may("root", "bo", &[]));
    assert!(!may("portal", "bo", &[]) && !may("ada", "bo", &["dev"]) && !may("any", "root", &[]));
}

#[test]
fn a_refresh_takes_one_section() {
    let mut held = policy("admins: ada\nservices: {read: ada}");
    let new = policy("admins: bo\nservices: {read: bo}");
    held.take(Section::Services, new);
    assert_eq!(held, policy("admins: ada\nservices: {read: bo}"));
}

#[test]
fn a_policy_with_a_mistake_is_no_policy() {
    for (text, line, cause) in [
        ("", 1, "empty"),
        ("# soon\n", 1, "empty"),
        ("admins: ada\nservice: {}", 2, "no field `service`"),
        ("services:\n  read: {alow: ada}", 2, "no field `alow`"),
        (
            "services:\n  read: {users: [ada], blocked: bo}",
            2,
            "no field `blocked`",
        ),
        ("admins: [ada]", 1, "a list is no ACL"),
        ("nodes:\n  exclude: h1", 2, "expected a list"),
        ("admins: ada\n---\nadmins: bo", 3, "one document"),
        ("admins: ada\nadmins: bo", 2, "admins"),
    ] {
        let (policy, diagnostics) = read(text);
        let found = diagnostics
            .iter()
            .any(|fault| fault.at.line == line && fault.message.contains(cause));
        assert!(policy.is_none() && found, "{text}: {diagnostics:?}");
    }
}
