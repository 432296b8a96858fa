//! A plan as a pull-request comment. Whatever comes from manifests or hosts lies in a code block, where it is only text.

use adm_controllers::plan::Plan;

use super::{approval_groups, remarks, steps_text, tally};
use crate::cli::output::count;

/// Bytes for each block. Together they stay under the 65,536 characters of a comment on GitHub.
const STEPS_ROOM: usize = 36_000;
const LIST_ROOM: usize = 8_000;
const LONGEST_LINE: usize = 400;

/// `unseen` tells of the hosts that did not answer.
pub fn of(plan: &Plan, unseen: &[String]) -> String {
    let steps = steps_text(plan);
    let summary = if steps.is_empty() {
        "Nothing to do.".into()
    } else {
        tally(plan)
    };
    let mut parts = vec![format!("### adm plan `{}`", plan.id), summary];
    parts.extend(
        plan.waits
            .map(|cause| format!("**The revision needs approval**, since {cause}.")),
    );
    for (heading, group) in approval_groups(&plan.approvals, &plan.downtime) {
        parts.extend([
            format!("**{heading}**"),
            block("text", &group.join("\n"), LIST_ROOM),
        ]);
    }
    if plan.waits.is_some() || !plan.approvals.is_empty() {
        parts.push(format!(
            "Once the operator has these manifests, run `adm approve {}` to agree.",
            plan.id
        ));
    }
    let remarks: String = unseen
        .iter()
        .map(|warning| format!("{warning}\n"))
        .chain([remarks(plan)])
        .collect();
    parts.extend((!remarks.is_empty()).then(|| block("text", &remarks, LIST_ROOM)));
    parts.extend((!steps.is_empty()).then(|| block("diff", &steps, STEPS_ROOM)));
    parts.join("\n\n")
}

/// Only a run of backticks as long as the fence can end the block.
fn block(language: &str, text: &str, room: usize) -> String {
    let (mut shown, mut lines) = (String::new(), text.lines());
    while shown.len() < room
        && let Some(line) = lines.next()
    {
        let kept = &line[..line.floor_char_boundary(LONGEST_LINE)];
        shown += &kept.replace(char::is_control, " ");
        shown += if kept.len() < line.len() {
            "…\n"
        } else {
            "\n"
        };
    }
    let longest_run = shown
        .split(|letter| letter != '`')
        .map(str::len)
        .max()
        .unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    let rest = match lines.count() {
        0 => String::new(),
        left_out => format!(
            "\n\n{} left out; `adm plan` shows all.",
            count(left_out, "more line")
        ),
    };
    format!("{fence}{language}\n{shown}{fence}{rest}")
}

#[test]
fn no_text_can_end_its_block_or_make_it_too_long() {
    assert_eq!(
        block("text", "a\r<b>\n````\n@all", 100),
        "`````text\na <b>\n````\n@all\n`````"
    );
    let endless = block(
        "text",
        &format!("{}\n", "é`".repeat(1000)).repeat(1000),
        LIST_ROOM,
    );
    assert!(
        endless.len() < LIST_ROOM + 4 * LONGEST_LINE && endless.ends_with("shows all."),
        "{endless}"
    );
}
