//! What the gate and the OpenAPI document know of a route besides its handler.

use adm_controllers::model::caller::Service;
use utoipa_axum::router::UtoipaMethodRouter;

use crate::api::Endpoint;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    /// Not even a token.
    Nothing,
    /// The route itself decides what this caller may do.
    Identity,
    AttemptToken,
    LoopbackOrRead,
    Service(Service),
    /// `lease`, by the token in the path.
    LeaseInPath,
}

/// When a call that is not refused goes into the audit log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audited {
    /// If it turns out to change something.
    IfChange,
    Always,
    /// Always, though it changes nothing by itself: a revision has an entry of its own.
    AsInert,
}

#[derive(Clone, Copy)]
pub struct Rule {
    /// `None` if it is on both.
    pub endpoint: Option<Endpoint>,
    pub needs: Needs,
    pub audited: Audited,
    /// Whether its replies have an `ETag`.
    pub is_polled: bool,
}

pub struct Route {
    pub handler: UtoipaMethodRouter,
    pub rule: Rule,
}

impl Route {
    pub fn new(needs: Needs, handler: UtoipaMethodRouter) -> Self {
        let rule = Rule {
            endpoint: None,
            needs,
            audited: Audited::IfChange,
            is_polled: false,
        };
        Self { handler, rule }
    }

    pub fn on(mut self, endpoint: Endpoint) -> Self {
        self.rule.endpoint = Some(endpoint);
        self
    }

    pub fn audited(mut self, audited: Audited) -> Self {
        self.rule.audited = audited;
        self
    }

    pub fn polled(mut self) -> Self {
        self.rule.is_polled = true;
        self
    }
}
