//! Someone else's program, which borrows hosts.

use adm_controllers::model::caller::Caller;
use adm_controllers::model::names::{Digest, HostName};
use adm_controllers::state::program::{FinalStatus, Finish, Registration};
use adm_controllers::workflows::maintenance::{
    Allocate, Allocation, AttemptToken, Fault, Submission,
};
use adm_controllers::workflows::request::Request;

use super::{Sim, ada};
use crate::access::policy;

pub struct Borrower {
    pub token: AttemptToken,
    pub response_id: i64,
}

pub fn names(hosts: &[&str]) -> Vec<HostName> {
    hosts.iter().map(|host| (*host).into()).collect()
}

impl Sim {
    /// Takes what stands under a policy's `scheduling`.
    #[track_caller]
    pub fn load_queues(&mut self, scheduling: &str) {
        self.request(Request::RefreshQueues(
            policy(&format!("scheduling: {scheduling}")).queues.into(),
        ));
    }
}

impl Borrower {
    pub fn submit(sim: &mut Sim, submission: Submission, owner: &Caller) -> Result<Self, Fault> {
        let operation = sim.desk().submit(submission, owner)?.id;
        Ok(Self {
            token: AttemptToken {
                operation,
                digest: Digest::of(&operation),
            },
            response_id: 0,
        })
    }

    /// Registered, and having asked for these hosts.
    #[track_caller]
    pub fn asking(sim: &mut Sim, queue: &str, hosts: &[&str]) -> Self {
        let submission = Submission {
            queue: Some(queue.into()),
            expiry_seconds: Some(60),
            ..Submission::default()
        };
        let mut borrower = Self::submit(sim, submission, &ada()).unwrap();
        sim.turn();
        sim.desk().issue(borrower.token.clone(), &ada()).unwrap();
        borrower.register(sim);
        borrower
            .allocate(
                sim,
                Allocate {
                    asks: Some(names(hosts)),
                    ..Allocate::default()
                },
            )
            .unwrap();
        borrower
    }

    /// Gives the hosts that it holds.
    #[track_caller]
    pub fn register(&mut self, sim: &mut Sim) -> Vec<HostName> {
        self.response_id = 0;
        let registered = sim
            .desk()
            .register(&self.token, Registration::default())
            .unwrap();
        registered
            .grants
            .into_iter()
            .map(|grant| grant.host)
            .collect()
    }

    pub fn allocate(&mut self, sim: &mut Sim, request: Allocate) -> Result<Allocation, Fault> {
        let reply = sim.desk().allocate(
            &self.token,
            Allocate {
                response_id: self.response_id,
                ..request
            },
        )?;
        self.response_id = reply.response_id;
        Ok(reply)
    }

    #[track_caller]
    pub fn release(&mut self, sim: &mut Sim, hosts: &[&str]) -> Allocation {
        self.allocate(
            sim,
            Allocate {
                releases: names(hosts),
                ..Allocate::default()
            },
        )
        .unwrap()
    }

    #[track_caller]
    pub fn beat(&mut self, sim: &mut Sim) -> Allocation {
        self.release(sim, &[])
    }

    /// Lets adm come to rest, and gives what is granted then.
    #[track_caller]
    pub fn granted(&mut self, sim: &mut Sim) -> Vec<String> {
        sim.settle();
        self.beat(sim)
            .granted
            .iter()
            .map(|grant| grant.host.to_string())
            .collect()
    }

    pub fn finish(&self, sim: &mut Sim, status: FinalStatus) -> Result<(), Fault> {
        sim.desk().finish(
            &self.token,
            Finish {
                status,
                diagnostics: String::new(),
            },
        )
    }
}
