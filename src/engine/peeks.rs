//! Calls from outside that only read. Unlike a visit, one causes no new plan.

use adm_controllers::plan::Plan;
use adm_controllers::status::Status;
use adm_controllers::world::World;
use tokio::sync::oneshot;

use super::{Engine, Handle, Message};

pub type Peek = Box<dyn FnOnce(&Engine) + Send>;

impl Handle {
    /// The loop stands still while `read` runs. `None` if the engine has ended.
    pub async fn peek<T: Send + 'static>(
        &self,
        read: impl FnOnce(&World<'_>, &Plan, &Status) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        let peek = move |engine: &Engine| {
            reply.send(read(&engine.world(), &engine.plan, &engine.snapshot.status)).ok();
        };
        self.inbox.send(Message::Peek(Box::new(peek))).ok()?;
        answer.await.ok()
    }
}
