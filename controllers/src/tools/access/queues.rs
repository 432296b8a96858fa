//! The policy file's `scheduling`.

use std::ops::RangeInclusive;

use super::file::PolicyReader;
use crate::model::diagnostic::{Code, Diagnostic};
use crate::model::names::QueueName;
use crate::model::queue_name::{DEFAULT, ROOT};
use crate::spec::manifest::node::Value;
use crate::spec::manifest::{Fields, Node, is_word};
use crate::state::queues::{Placement, Pools, Queue, Queues, Scheduler, Window};

const MAX_QUEUES: usize = 200;
const COUNTS: RangeInclusive<usize> = 0..=1_000_000;
const SHARED: [&str; 8] = [
    "queues",
    "submit",
    "administer",
    "state",
    "windows",
    "maxRunning",
    "maxOperations",
    "preemptAfter",
];
const OF_ROOT: [&str; 6] = [
    "scheduler",
    "placement",
    "pools",
    "maxRunningPerQueue",
    "maxRunningPerUser",
    "maxRunningOfUsers",
];
const OF_FAIR: [&str; 3] = ["weight", "min", "max"];
const OF_CAPACITY: [&str; 4] = [
    "capacity",
    "maxCapacity",
    "userLimitPercent",
    "userLimitFactor",
];

impl PolicyReader<'_> {
    pub(crate) fn scheduling(&mut self, node: &Node) -> Queues {
        let fields = self
            .reader
            .fields(node, "`scheduling`", &[&SHARED[..], &OF_ROOT].concat());
        let [scheduler, placement, pools, per_queue, per_user, of_users] =
            OF_ROOT.map(|name| fields.get(name));
        let schedulers = [("fair", Scheduler::Fair), ("capacity", Scheduler::Capacity)];
        let poolings = [
            ("queue", Pools::Queue),
            ("user", Pools::User),
            ("group", Pools::Group),
        ];
        let of_users = self.entries(of_users).iter();
        let mut queues = Queues {
            scheduler: scheduler
                .and_then(|node| self.reader.choice(node, &schedulers))
                .unwrap_or_default(),
            pools: pools
                .and_then(|node| self.reader.choice(node, &poolings))
                .unwrap_or_default(),
            max_running_per_user: per_user.and_then(|node| self.reader.number(node, COUNTS)),
            max_running_of_users: of_users
                .filter_map(|entry| {
                    Some((
                        entry.key.as_str().into(),
                        self.reader.number(&entry.node, COUNTS)?,
                    ))
                })
                .collect(),
            ..Queues::default()
        };
        queues.all.clear();
        self.branch(&mut queues, &ROOT.into(), &fields, Queue::root());

        let per_queue = per_queue.and_then(|node| self.reader.number(node, COUNTS));
        for leaf in queues
            .all
            .keys()
            .filter(|name| queues.is_leaf(name))
            .cloned()
            .collect::<Vec<_>>()
        {
            queues
                .all
                .entry(leaf)
                .and_modify(|queue| queue.max_running = queue.max_running.or(per_queue));
        }
        let rules = placement
            .map(|node| self.reader.items(node))
            .unwrap_or_default();
        queues.placement = rules
            .iter()
            .filter_map(|rule| self.rule(rule, &queues))
            .collect();
        queues
    }

    /// Reads one queue over `queue`, and all below it.
    fn branch(
        &mut self,
        queues: &mut Queues,
        name: &QueueName,
        fields: &Fields<'_>,
        mut queue: Queue,
    ) {
        self.settings(fields, &mut queue);
        self.acls(
            fields,
            &mut queue,
            name.parent().is_some_and(|parent| is_open(queues, &parent)),
        );
        let child = Queue {
            patience: queue.patience,
            ..Queue::default()
        };
        queues.all.insert(name.clone(), queue);
        let is_fair = queues.scheduler == Scheduler::Fair;
        let children = self.entries(fields.get("queues"));
        for entry in children {
            let own = name.child(&entry.key);
            let fault = match entry.key.as_str() {
                key if key == ROOT || !is_word(key, "-_") => {
                    Some("use ASCII letters, digits, `-` and `_`, and not `root`".into())
                }
                _ if own.as_str() == DEFAULT && entry.node.get("queues").is_some() => {
                    Some("`default` has no queues below it".into())
                }
                _ => {
                    (queues.all.len() > MAX_QUEUES).then(|| format!("keep to {MAX_QUEUES} queues"))
                }
            };
            if let Some(help) = fault {
                return self.reader.error(
                    Code::InvalidValue,
                    &entry.at,
                    format!("`{own}` cannot be a queue"),
                    help,
                );
            }
            let empty = Node {
                at: entry.at.clone(),
                value: Value::Map(Vec::new()),
            };
            let node = if matches!(entry.node.value, Value::Null) {
                &empty
            } else {
                &entry.node
            };
            let fields = if is_fair {
                self.reader.fields(
                    node,
                    "a queue of the fair scheduler",
                    &[&SHARED[..], &OF_FAIR].concat(),
                )
            } else {
                self.reader.fields(
                    node,
                    "a queue of the capacity scheduler",
                    &[&SHARED[..], &OF_CAPACITY].concat(),
                )
            };
            if !is_fair {
                fields.require("capacity", &mut self.reader);
            }
            self.branch(queues, &own, &fields, child.clone());
        }
        let total = |queues: &Queues| {
            queues
                .children(name)
                .map(|(_, queue)| queue.weight)
                .sum::<f64>()
        };
        if name.as_str() == ROOT {
            let weight = if is_fair {
                1.0
            } else {
                (100.0 - total(queues)).max(0.0)
            };
            queues
                .all
                .entry(DEFAULT.into())
                .or_insert(Queue { weight, ..child });
        }
        if let Some(first) = children.first()
            && !is_fair
            && (total(queues) - 100.0).abs() > 0.1
        {
            let message = format!(
                "the capacities of the queues in {name} add up to {}",
                total(queues)
            );
            self.reader.error(
                Code::InvalidValue,
                &first.at,
                message,
                "make them add up to 100",
            );
        }
    }

    fn settings(&mut self, fields: &Fields<'_>, queue: &mut Queue) {
        let reader = &mut self.reader;
        let mut real = |name, range: RangeInclusive<f64>| {
            let node = fields.get(name)?;
            let text = reader.text(node)?;
            let help = format!("use a number from {} to {}", range.start(), range.end());
            let number = text
                .trim_end_matches('%')
                .trim()
                .parse()
                .ok()
                .filter(|number| range.contains(number));
            number.or_else(|| reader.invalid(node, format!("`{text}` is no valid `{name}`"), help))
        };
        let weight = real("weight", 0.0..=1e6).or(real("capacity", 0.0..=100.0));
        queue.weight = weight.map_or(queue.weight, |weight| (weight * 1e3).ceil() / 1e3);
        queue.max_capacity =
            real("maxCapacity", weight.unwrap_or(0.0).min(100.0)..=100.0).unwrap_or(100.0);
        queue.user_limit_factor = Some(real("userLimitFactor", -1.0..=1e6).unwrap_or(1.0))
            .filter(|factor| *factor >= 0.0);
        queue.user_limit_percent =
            real("userLimitPercent", 1.0..=100.0).map_or(100, |percent| percent as u64);

        let mut count = |name| reader.number(fields.get(name)?, COUNTS);
        queue.min = count("min").unwrap_or(0) as u64;
        queue.max = count("max").map(|max| max as u64);
        queue.max_running = count("maxRunning");
        queue.max_operations = count("maxOperations").unwrap_or(queue.max_operations);
        let states = [
            ("running", false),
            ("stopped", true),
            ("RUNNING", false),
            ("STOPPED", true),
        ];
        queue.stopped = fields
            .get("state")
            .and_then(|node| reader.choice(node, &states))
            .unwrap_or(false);
        if let Some(node) = fields.get("preemptAfter") {
            let clocks = ["belowMin", "belowShare"];
            let fields = reader.fields(node, "`preemptAfter`", &clocks);
            for (patience, name) in queue.patience.iter_mut().zip(clocks) {
                *patience = fields
                    .get(name)
                    .and_then(|node| reader.duration(node))
                    .or(*patience);
            }
        }
        let windows = fields
            .get("windows")
            .map(|node| reader.items(node))
            .unwrap_or_default();
        let window = |node| {
            let text = reader.text(node)?;
            let help = "write it like `Mon-Fri 22:00-04:00`, `Sat,Sun 00:00-24:00` or `01:00-05:00`, in UTC";
            text.parse::<Window>()
                .ok()
                .or_else(|| reader.invalid(node, format!("`{text}` is no window"), help))
        };
        queue.windows = windows.iter().filter_map(window).collect();
    }

    fn acls(&mut self, fields: &Fields<'_>, queue: &mut Queue, is_open_above: bool) {
        for (name, acl) in [
            ("submit", &mut queue.submit),
            ("administer", &mut queue.administer),
        ] {
            let Some(node) = fields.get(name) else {
                continue;
            };
            *acl = self.acl(node);
            if is_open_above && !acl.all && name == "submit" {
                let message = "this ACL keeps nobody out, since a queue above lets everyone in";
                let help = "set `submit: \"\"` and `administer: \"\"` in `scheduling` itself";
                self.reader.report.add(Diagnostic::warning(
                    Code::MisleadingAcl,
                    &node.at,
                    message,
                    help,
                ));
            }
        }
    }

    fn rule(&mut self, node: &Node, queues: &Queues) -> Option<Placement> {
        let reader = &mut self.reader;
        let fields = reader.fields(node, "a placement rule", &["user", "group", "queue"]);
        let [user, group] = ["user", "group"].map(|name| reader.text(fields.get(name)?));
        let target = fields.require("queue", reader)?;
        let queue = reader.text(target)?;
        if !queue.contains("%user")
            && !queue.contains("%group")
            && !queues.is_leaf(&QueueName::parse(&queue))
        {
            return reader.invalid(
                target,
                format!("there is no queue `{queue}` that takes operations"),
                "name one under `queues`",
            );
        }
        Some(Placement {
            user: user.map(Into::into),
            group: group.map(Into::into),
            queue,
        })
    }
}

fn is_open(queues: &Queues, name: &QueueName) -> bool {
    queues
        .lineage(name)
        .any(|(_, queue)| queue.submit.all || queue.administer.all)
}
