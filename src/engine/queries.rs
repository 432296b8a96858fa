//! Calls from outside that only read. Unlike a command, one causes no new plan.

use adm_controllers::plan::Plan;
use adm_controllers::report::status::Status;
use adm_controllers::state::world::World;
use tokio::sync::oneshot;

use super::{Engine, Handle, Message};

pub type Query = Box<dyn FnOnce(&Engine) + Send>;

impl Handle {
    /// The loop stands still while `read` runs. `None` if the engine has ended.
    pub async fn query<T: Send + 'static>(
        &self,
        read: impl FnOnce(&World<'_>, &Plan, &Status) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        let query = move |engine: &Engine| {
            reply
                .send(read(
                    &engine.world(),
                    &engine.cycle.plan,
                    &engine.snapshot.status,
                ))
                .ok();
        };
        self.inbox.send(Message::Query(Box::new(query))).ok()?;
        answer.await.ok()
    }
}
