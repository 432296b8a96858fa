//! Calls from outside that read or change the ledger. Each is answered once what it did is stored.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::time::Duration;

use adm_controllers::model::caller::Caller;
use adm_controllers::model::event::Event;
use adm_controllers::state::ledger::Ledger;
use adm_controllers::state::program::LoanState;
use adm_controllers::workflows::maintenance::Desk;
use adm_controllers::workflows::request::{self, Refusal, Request};
use tokio::sync::oneshot;

use super::{Engine, Handle, Message, Surroundings};

/// Gives what sends its answer.
pub type Command = Box<dyn FnOnce(&mut Engine) -> Answer + Send>;
pub type Answer = Box<dyn FnOnce() + Send + Sync>;

impl Handle {
    /// `None` if the engine has ended.
    async fn command<T: Send + Sync + 'static>(
        &self,
        work: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        let command = move |engine: &mut Engine| -> Answer {
            let result = work(engine);
            Box::new(move || drop(reply.send(result)))
        };
        self.inbox.send(Message::Command(Box::new(command))).ok()?;
        answer.await.ok()
    }

    /// Returns once the loop has come round and stored what it had to, or has ended.
    pub async fn ping(&self) {
        self.command(|_| ()).await;
    }

    pub async fn request(
        &self,
        request: Request,
        caller: Caller,
    ) -> Option<Result<Event, Refusal>> {
        self.command(move |engine| engine.grant(request, &caller))
            .await
    }

    /// Runs `work` on the engine's connections and beside its loop, with the ledger as it is now.
    pub async fn errand<F: Future<Output: Send + Sync> + Send + 'static>(
        &self,
        work: impl FnOnce(Surroundings, Ledger) -> F + Send + 'static,
    ) -> Option<F::Output> {
        self.command(|engine| tokio::spawn(work(engine.outside.clone(), engine.ledger.clone())))
            .await?
            .await
            .ok()
    }

    pub async fn at_desk<T: Send + Sync + 'static>(
        &self,
        work: impl FnOnce(&mut Desk<'_>) -> T + Send + 'static,
    ) -> Option<T> {
        self.command(move |engine| engine.at_desk(work)).await
    }
}

impl Engine {
    pub(super) fn receive_command(&mut self, command: Command) {
        let answer = command(self);
        self.unsent_answers.push(answer);
        self.decide_within(Duration::ZERO);
    }

    fn grant(&mut self, request: Request, caller: &Caller) -> Result<Event, Refusal> {
        let now = self.outside.clock.now();
        let before = self.ledger.revision_number();
        let event = request::grant(&mut self.ledger, request, caller, now)?;
        self.unsaved_events.push(event.clone());
        if self.ledger.revision_number() != before {
            self.follow_impact(now);
        }
        self.look_again(|_| true);
        Ok(event)
    }

    fn returning(&self) -> BTreeSet<Ipv4Addr> {
        self.ledger
            .operations
            .loans()
            .filter(|(_, _, loan)| loan.state == LoanState::Returning)
            .map(|(_, ip, _)| ip)
            .collect()
    }

    fn at_desk<T>(&mut self, work: impl FnOnce(&mut Desk<'_>) -> T) -> T {
        let (before, now) = (self.returning(), self.outside.clock.now());
        let mut desk = Desk {
            ledger: &mut self.ledger,
            sessions: &mut self.cycle.sessions,
            turns: &self.cycle.plan.turns,
            now,
            events: Vec::new(),
        };
        let result = work(&mut desk);
        self.unsaved_events.extend(desk.events);
        // A host that was rebooted is looked at now, and not when its retries come round.
        let released = &self.returning() - &before;
        if !released.is_empty() {
            self.look_again(|instance| released.contains(&instance.key.ip));
        }
        result
    }
}
