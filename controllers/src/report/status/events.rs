//! What is worth an event in the step from one status to the next.

use super::{InstanceStatus, Status};
use crate::model::block::Reason;
use crate::model::event::Event;
use crate::model::time::Timestamp;
use crate::state::dirty::Dirty;

impl Status {
    /// Of the dirty instances that became ready, went down or were held.
    pub fn events_since(&self, earlier: &Self, dirty: &Dirty, now: Timestamp) -> Vec<Event> {
        let event = |instance: &InstanceStatus| {
            let (reason, message) = news(earlier.instances.get(instance.key), instance)?;
            let event = Event::new(now, instance.label(), reason, message);
            Some(event.warn_if(reason != Reason::Ready))
        };
        self.instances
            .among(dirty)
            .into_iter()
            .filter_map(event)
            .collect()
    }
}

fn news(old: Option<&InstanceStatus>, new: &InstanceStatus) -> Option<(Reason, String)> {
    let was_ready = old.is_some_and(|old| old.ready);
    let is_new_hold = old.is_none_or(|old| old.hold != new.hold);
    let has_gone_down = was_ready && !new.ready;
    let block = match &new.block {
        Some(block) if block.is_hold() && is_new_hold => block,
        _ if new.ready && !was_ready => return Some((Reason::Ready, "it is ready".into())),
        Some(block) if matches!(block.reason, Reason::InProgress | Reason::Checking) => {
            return None;
        }
        Some(block) if has_gone_down => block,
        _ => return None,
    };
    Some((block.reason, block.to_string()))
}
