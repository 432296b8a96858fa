//! A program's side of the protocol: submit, fetch the token, register, allocate and finish.

use adm_controllers::state::program::{Finish, Registration};
use adm_controllers::workflows::maintenance::{
    Allocate, Allocation, FaultCode, Registered, Stage, Submission,
};
use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::api::Client;
use crate::api::bodies::Trouble;
use crate::api::route::{self, Route};

pub struct Attempt<'a> {
    client: &'a Client,
    pub operation: u64,
    token: Option<String>,
    response_id: i64,
    /// The call whose reply has not come. It must be repeated as it was.
    unanswered: Option<Allocate>,
}

fn code_of(error: &anyhow::Error) -> Option<FaultCode> {
    error.downcast_ref::<Trouble>()?.code
}

/// Whether the operator has refused, as against being away or a standby.
pub fn is_final(error: &anyhow::Error) -> bool {
    code_of(error).is_some()
}

pub fn has_ended(error: &anyhow::Error) -> bool {
    code_of(error) == Some(FaultCode::AttemptNotFound)
}

impl<'a> Attempt<'a> {
    pub async fn submit(client: &'a Client, submission: &Submission) -> Result<Self> {
        let report = client.call(&route::SUBMIT, submission).await?;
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
        let id = self.operation;
        let report = self.client.call(&route::report(id), &()).await?;
        match report.attempt {
            Stage::Launched => {}
            Stage::Submitted => return Ok(Err(report.diagnostics)),
            _ => bail!("operation {id} has ended: {}", report.diagnostics),
        }
        let issued = self.client.call(&route::attempt_token(id), &()).await?;
        self.token = Some(issued.token);
        self.register().await.map(Ok)
    }

    async fn call<Takes: Serialize, Gives: DeserializeOwned>(
        &self,
        route: &Route<Takes, Gives>,
        body: &Takes,
    ) -> Result<Gives> {
        let token = self.token.as_ref().context("the operator gave no token")?;
        self.client.call_with(Some(token), route, body).await
    }

    async fn register(&mut self) -> Result<Registered> {
        let registration = Registration {
            host: gethostname::gethostname().display().to_string(),
            keep_grants: true,
            ..Registration::default()
        };
        self.response_id = 0;
        self.call(&route::REGISTER, &registration).await
    }

    /// Also gives the request that the reply is to, which is an earlier one if that had no reply.
    /// After a restart of the operator, all that is held comes as granted again.
    pub async fn allocate(&mut self, request: Allocate) -> Result<(Allocate, Allocation)> {
        let request = self.unanswered.get_or_insert(request).clone();
        let numbered = Allocate {
            response_id: self.response_id,
            ..request.clone()
        };
        let mut reply = match self.call(&route::ALLOCATE, &numbered).await {
            Err(error)
                if let Some(FaultCode::NotRegistered | FaultCode::InvalidResponseId) =
                    code_of(&error) =>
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
        match self.call(&route::FINISH, verdict).await {
            Err(error) if code_of(&error) == Some(FaultCode::NotRegistered) => {
                self.register().await?;
                self.call(&route::FINISH, verdict).await.map(drop)
            }
            finished => finished.map(drop),
        }
    }
}
