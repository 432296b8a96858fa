//! A program's side of the protocol: submit, fetch the token, register, allocate and finish.

use adm_controllers::state::program::{Finish, Registration};
use adm_controllers::workflows::maintenance::{
    Allocate, Allocation, Fault, Registered, Report, Stage, Submission,
};
use anyhow::{Context, Result, bail};
use serde_json::Value as Json;

use crate::api::bodies::{Done, Trouble};
use crate::api::{AttemptRoute, Client, LeaseRoute, NO_BODY};

pub struct Attempt<'a> {
    client: &'a Client,
    pub operation: u64,
    token: Option<String>,
    response_id: i64,
    /// The call whose reply has not come. It must be repeated as it was.
    unanswered: Option<Allocate>,
}

fn is(error: &anyhow::Error, fault: &Fault) -> bool {
    error
        .downcast_ref::<Trouble>()
        .is_some_and(|trouble| trouble.code.as_deref() == Some(fault.code()))
}

/// Whether the operator has refused, as against being away or a standby.
pub fn is_final(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<Trouble>()
        .is_some_and(|trouble| trouble.code.is_some())
}

pub fn has_ended(error: &anyhow::Error) -> bool {
    is(error, &Fault::AttemptNotFound(String::new()))
}

impl<'a> Attempt<'a> {
    pub async fn submit(client: &'a Client, submission: &Submission) -> Result<Self> {
        let report: Report = client
            .lease(LeaseRoute::Submit, "", Some(submission))
            .await?;
        Ok(Self {
            client,
            operation: report.id,
            token: None,
            response_id: 0,
            unanswered: None,
        })
    }

    /// Gives why it must wait, or else registers.
    pub async fn launch(&mut self) -> Result<Result<Registered, String>> {
        let id = self.operation.to_string();
        let report: Report = self.client.lease(LeaseRoute::Report, &id, NO_BODY).await?;
        match report.attempt {
            Stage::Launched => {}
            Stage::Submitted => return Ok(Err(report.diagnostics)),
            _ => bail!("operation {id} has ended: {}", report.diagnostics),
        }
        let issued: Json = self.client.lease(LeaseRoute::Token, &id, NO_BODY).await?;
        self.token = issued["token"].as_str().map(String::from);
        self.register().await.map(Ok)
    }

    async fn call<T: serde::de::DeserializeOwned>(
        &self,
        route: AttemptRoute,
        body: &impl serde::Serialize,
    ) -> Result<T> {
        self.client
            .attempt(
                route,
                self.token
                    .as_deref()
                    .context("the operator gave no token")?,
                body,
            )
            .await
    }

    async fn register(&mut self) -> Result<Registered> {
        let host = gethostname::gethostname().display().to_string();
        self.response_id = 0;
        self.call(
            AttemptRoute::Register,
            &Registration {
                host,
                keep_grants: true,
                ..Registration::default()
            },
        )
        .await
    }

    /// Also gives the request that the reply is to, which is an earlier one if that had no reply.
    /// After a restart of the operator, all that is held comes as granted again.
    pub async fn allocate(&mut self, request: Allocate) -> Result<(Allocate, Allocation)> {
        let request = self.unanswered.get_or_insert(request).clone();
        let mut reply: Allocation = match self
            .call(
                AttemptRoute::Allocate,
                &Allocate {
                    response_id: self.response_id,
                    ..request.clone()
                },
            )
            .await
        {
            Err(error)
                if is(&error, &Fault::NotRegistered)
                    || is(&error, &Fault::InvalidResponseId(0)) =>
            {
                let granted = self.register().await?.grants;
                self.unanswered = None;
                return Ok((
                    Allocate::default(),
                    Allocation {
                        granted,
                        ..Allocation::default()
                    },
                ));
            }
            Err(error) if is_final(&error) => {
                self.unanswered = None;
                return Err(error);
            }
            reply => reply?,
        };
        (self.response_id, self.unanswered) = (std::mem::take(&mut reply.response_id), None);
        Ok((request, reply))
    }

    pub async fn finish(&mut self, verdict: &Finish) -> Result<()> {
        match self.call::<Done>(AttemptRoute::Finish, verdict).await {
            Err(error) if is(&error, &Fault::NotRegistered) => {
                self.register().await?;
                self.call::<Done>(AttemptRoute::Finish, verdict)
                    .await
                    .map(drop)
            }
            finished => finished.map(drop),
        }
    }
}
