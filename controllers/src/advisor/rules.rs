//! Evaluates AdvisorRules. One that needs no host facts judges a revision; the others wait for each host's.

use serde_json::{Map, Value as Json, json};

use super::Summary;
use crate::blueprint::Blueprint;
use crate::diagnostic::{Code, Diagnostic, Level, Report};
use crate::instance::Instance;
use crate::manifest::{Evaluator, Rule, Scope, as_text};
use crate::observed::{Facts, Storage};
use crate::preflight::{Check, Finding};
use crate::schema;

pub struct Judge<'a> {
    blueprint: &'a Blueprint,
    summary: Option<Summary>,
    evaluator: Evaluator,
}

/// A rule's word on an instance that breaks it.
pub struct Breach {
    pub message: String,
    /// A config key, and its right value as a person would write it.
    pub recommended: Option<(&'static str, Json)>,
}

impl Rule {
    fn covers(&self, instance: &Instance) -> bool {
        self.role.is_none_or(|role| role == instance.role())
    }

    fn help(&self, breach: &Breach) -> String {
        let mend = breach
            .recommended
            .as_ref()
            .map_or("mend the manifests".into(), |(key, value)| format!("set `{key}` to {value}"));
        format!("{mend}, or change `AdvisorRule/{}`", self.name)
    }
}

fn facts_of(instance: &Instance, facts: &Facts) -> Json {
    let disk = |path| {
        let storage = facts.paths.get(path)?;
        Some(json!({"path": path, "size": storage.size, "free": storage.free, "onRoot": facts.is_on_root(storage)}))
    };
    let disks: Vec<_> = instance.disks().filter_map(disk).collect();
    json!({"memory": facts.memory, "cpus": facts.cpus, "openFiles": facts.open_files, "dockerVersion": facts.docker_version, "disks": disks})
}

/// Made-up facts, on which a rule shows its misspelt names before any host is asked.
fn sample(instance: &Instance) -> Facts {
    let storage = Storage { exists: true, is_empty: true, device: 1, size: 1 << 40, free: 1 << 39 };
    let paths = instance.disks().map(|disk| (disk.clone(), storage)).collect();
    let (memory, cpus, open_files, docker_version) = (Some(1 << 36), Some(8), Some(1 << 20), Some("20.10.0".into()));
    Facts { memory, cpus, open_files, docker_version, paths, ..Facts::default() }
}

impl<'a> Judge<'a> {
    pub fn new(blueprint: &'a Blueprint) -> Self {
        let summary = (!blueprint.rules.is_empty()).then(|| Summary::of(blueprint));
        Self { blueprint, summary, evaluator: Evaluator::default() }
    }

    fn scope(&self, instance: &Instance, facts: &Facts) -> Scope {
        let (host, role) = (&instance.host, instance.role());
        let mut config: Map<_, _> = schema::all_keys().map(|key| (key.name.into(), Json::Null)).collect();
        config.extend(instance.config.clone());
        config.extend(
            schema::keys(role).filter_map(|key| Some((key.name.into(), key.effective(instance.config.get(key.name))?))),
        );
        let labels = self.blueprint.labels.get(&host.ip).cloned().unwrap_or_default();
        Scope::of(&json!({
            "instance": {"name": instance.name, "role": role, "group": instance.group, "image": instance.image, "replica": instance.lineage.replica},
            "host": {"name": host.name, "ip": host.ip, "zone": host.zone, "nodeset": host.nodeset, "labels": labels},
            "config": config, "facts": facts_of(instance, facts), "cluster": self.summary, "vars": self.blueprint.vars,
        }))
    }

    fn describe(&mut self, rule: &Rule, instance: &Instance, scope: &Scope) -> Result<Breach, Diagnostic> {
        let message = self.evaluator.expand(&rule.message, &rule.at, scope)?;
        let message = format!(
            "{} breaks the rule {}: {}",
            instance.label(),
            rule.name,
            as_text(&message).unwrap_or(message.to_string())
        );
        let Some((key, value)) =
            rule.recommend.as_ref().and_then(|(key, value)| Some((schema::key(instance.role(), key)?, value)))
        else {
            return Ok(Breach { message, recommended: None });
        };
        let mut value = self.evaluator.expand(value, &rule.at, scope)?;
        if let Some(number) = value.as_f64().filter(|_| key.shape.type_name() == "int") {
            value = json!(number as i64);
        }
        let invalid = |help| {
            Diagnostic::error(Code::Expression, &rule.at, format!("{value} is not a valid `{}`", key.name), help)
        };
        key.render(&value).map_err(invalid)?;
        Ok(Breach { message, recommended: Some((key.name, value)) })
    }

    /// An error means that the rule itself is broken.
    pub fn breach(&mut self, rule: &Rule, instance: &Instance, facts: &Facts) -> Result<Option<Breach>, Diagnostic> {
        if !rule.covers(instance) {
            return Ok(None);
        }
        let scope = self.scope(instance, facts);
        let verdict = match self.evaluator.expand(&rule.when, &rule.at, &scope) {
            Ok(Json::Bool(false)) => Ok(None),
            Ok(Json::Bool(true)) => self.describe(rule, instance, &scope).map(Some),
            Ok(other) => Err(Diagnostic::error(
                Code::Expression,
                &rule.at,
                format!("`when` gives {other}"),
                "it must give true or false",
            )),
            Err(fault) => Err(fault),
        };
        verdict.map_err(|fault| broken(rule, fault))
    }

    /// Of the rules that need host facts. One that fails on these facts is an error, whatever its level.
    pub(crate) fn findings(&mut self, instance: &Instance, facts: &Facts) -> Vec<Finding> {
        let rules = self.blueprint.rules.iter().filter(|rule| rule.needs_facts);
        let finding = |rule: &Rule| {
            let (level, message, help) = match self.breach(rule, instance, facts).transpose()? {
                Ok(breach) => (rule.level, breach.message.clone(), rule.help(&breach)),
                Err(fault) => {
                    (Level::Error, fault.to_string(), format!("mend `AdvisorRule/{}`: {}", rule.name, fault.help))
                }
            };
            Some(Finding {
                level,
                check: Check::Rule,
                host: instance.host.name.clone(),
                key: Some(instance.key),
                message,
                help,
            })
        };
        rules.filter_map(finding).collect()
    }
}

fn broken(rule: &Rule, fault: Diagnostic) -> Diagnostic {
    Diagnostic {
        code: Code::BrokenRule,
        message: format!("the rule {} is broken: {}", rule.name, fault.message),
        ..fault
    }
}

/// Reports every broken rule, and what breaks those that need no host facts.
pub(crate) fn check(blueprint: &Blueprint, report: &mut Report) {
    let mut judge = Judge::new(blueprint);
    for rule in &blueprint.rules {
        let texts = [&rule.when, &rule.message].into_iter().chain(rule.recommend.as_ref().map(|(_, value)| value));
        if let Some(fault) = texts.filter_map(|text| Evaluator::check_syntax(text, &rule.at).err()).next() {
            report.add(broken(rule, fault));
            continue;
        }
        let mut breaches = Vec::new();
        let covered = blueprint.instances.iter().filter(|instance| rule.covers(instance));
        for instance in covered.take(if rule.needs_facts { 1 } else { usize::MAX }) {
            match judge.breach(rule, instance, &sample(instance)) {
                Ok(breach) => breaches.extend(breach.filter(|_| !rule.needs_facts)),
                Err(fault) => report.add_once(fault),
            }
        }
        if let Some(first) = breaches.first() {
            let more = if breaches.len() > 1 { format!(" (so do {} more)", breaches.len() - 1) } else { String::new() };
            let found = Diagnostic::error(Code::Rule, &rule.at, format!("{}{more}", first.message), rule.help(first));
            report.add(Diagnostic { level: rule.level, ..found });
        }
    }
}

/// What a command that contacts no host must say of the rules that need one.
pub fn not_evaluated(blueprint: &Blueprint) -> impl Iterator<Item = Diagnostic> {
    blueprint.rules.iter().filter(|rule| rule.needs_facts).map(|rule| {
        let message = format!("the rule {} was not evaluated, as it needs host facts", rule.name);
        Diagnostic::warning(Code::NotEvaluated, &rule.at, message, "`adm check` asks the hosts")
    })
}
