//! The MetaNode controller.

use std::collections::BTreeMap;

use super::resolve::Draft;
use super::{Review, RoleController, node};
use crate::model::diagnostic::{Code, Diagnostic, Report};
use crate::model::formation::Formation;
use crate::model::instance::Config;
use crate::model::role::Role;

pub const DEFAULT_RATIO: u64 = 50;
const DEFAULT_RESERVE: u64 = 1 << 30;

pub struct MetaNode;

impl RoleController for MetaNode {
    fn derive(&self, draft: &Draft<'_>, _formation: &Formation, config: &mut Config) {
        node::derive(draft, config);
        if !config.contains_key("totalMem") {
            config
                .entry("memRatio".into())
                .or_insert(DEFAULT_RATIO.to_string().into());
        }
    }

    fn check(&self, review: &Review<'_>, report: &mut Report) {
        node::check(Role::MetaNode, review, report);
        let mut shares = BTreeMap::new();
        for draft in review.own.iter().filter(|draft| !draft.faulty) {
            let default = if draft.settings.contains_key("totalMem") {
                0
            } else {
                DEFAULT_RATIO
            };
            let share: &mut u64 = shares.entry(draft.ip()).or_default();
            *share += draft.number("memRatio").unwrap_or(default);
            if *share > 100 {
                let message = format!(
                    "the metanodes on {} may fill over 100% of its memory",
                    draft.host.host.name
                );
                let help = format!(
                    "give them a `totalMem` or a `memRatio`, which is {DEFAULT_RATIO} otherwise"
                );
                report.add_once(Diagnostic::warning(
                    Code::NotAdvised,
                    draft.position_of("memRatio"),
                    message,
                    help,
                ));
            }
        }
        let masters = review
            .all
            .iter()
            .filter(|draft| draft.role() == Role::Master && !draft.faulty);
        let reserve_of = |master: &Draft<'_>| {
            master
                .number("metaNodeReservedMem")
                .unwrap_or(DEFAULT_RESERVE)
        };
        let Some(reserve) = masters.map(reserve_of).max() else {
            return;
        };
        // `memRatio` wins over `totalMem`.
        for draft in review
            .own
            .iter()
            .filter(|draft| !draft.settings.contains_key("memRatio"))
        {
            if let Some(total) = draft
                .number::<u64>("totalMem")
                .filter(|total| *total <= reserve)
            {
                let message = format!(
                    "a metanode with a `totalMem` of {} MiB is never writable: the masters keep {} MiB of it free",
                    total >> 20,
                    reserve >> 20
                );
                let help =
                    "raise `totalMem`, as in `8GiB`, or lower the masters' `metaNodeReservedMem`";
                report.add_once(Diagnostic::error(
                    Code::NeverWritable,
                    draft.position_of("totalMem"),
                    message,
                    help,
                ));
            }
        }
    }
}
