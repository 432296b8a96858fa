//! Every route, and what it takes to call it.

use adm_controllers::model::caller::Service;
use adm_controllers::tools::access::Section;
use hyper::Method;

use super::Listing;

pub const JSON: &str = "application/json";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    OpenApi,
    Webhook,
    WhoAmI,
    Status,
    List(Listing),
    Ledger,
    Validations,
    Recommendations,
    Requests,
    Sync,
    Credentials,
    Smoke,
    Lease(LeaseRoute),
    Attempt(AttemptRoute),
    FleetLock(LockRoute),
    Admin(AdminRoute),
    View(ViewRoute),
    Login(LoginRoute),
    Monitor(MonitorRoute),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ViewRoute {
    Overview,
    Plan,
    Instance,
    Log,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoginRoute {
    Link,
    In,
    Out,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MonitorRoute {
    Health,
    Readiness,
    Metrics,
    Targets,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseRoute {
    Submit,
    Report,
    Token,
    Enter,
    Exit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttemptRoute {
    Register,
    Allocate,
    Finish,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockRoute {
    PreReboot,
    SteadyState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AdminRoute {
    Sync,
    Refresh(Section),
    RefreshNodes,
    RefreshQueues,
    Groups,
    HaState,
    ToActive,
    ToStandby,
    Tokens,
    CreateToken,
    RevokeToken,
    Audit,
    Shutdown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    /// Not even a token.
    Nothing,
    Identity,
    AttemptToken,
    LoopbackOrRead,
    Service(Service),
    /// The service of the request in its body.
    RequestsOwn,
}

/// A route as the gate and the OpenAPI document see it.
pub struct Spec {
    pub method: Method,
    /// At most one part is a parameter, in braces.
    pub path: &'static str,
    pub needs: Needs,
    /// Whether it is always audited. Others are when they are refused, or turn out to change something.
    pub changes: bool,
    pub summary: &'static str,
    /// Names in `schemas.json`.
    pub takes: Option<&'static str>,
    pub gives: &'static str,
}

impl Spec {
    fn get(path: &'static str, gives: &'static str, summary: &'static str) -> Self {
        Self {
            method: Method::GET,
            path,
            needs: Needs::Service(Service::Read),
            changes: false,
            summary,
            takes: None,
            gives,
        }
    }

    fn change(path: &'static str, gives: &'static str, summary: &'static str) -> Self {
        Self {
            method: Method::POST,
            changes: true,
            ..Self::get(path, gives, summary)
        }
    }

    /// What comes before its parameter, the parameter's name, and what comes after.
    pub fn around_parameter(&self) -> Option<[&'static str; 3]> {
        let (before, rest) = self.path.split_once('{')?;
        rest.split_once('}')
            .map(|(name, after)| [before, name, after])
    }

    pub fn path_with(&self, parameter: &str) -> String {
        self.around_parameter()
            .map_or(self.path.into(), |[before, _, after]| {
                [before, parameter, after].concat()
            })
    }

    fn taking(self, takes: &'static str) -> Self {
        Self {
            method: Method::POST,
            takes: Some(takes),
            ..self
        }
    }

    fn needing(self, needs: Needs) -> Self {
        Self { needs, ..self }
    }
}

impl Route {
    pub fn all() -> impl Iterator<Item = Self> {
        use AdminRoute::*;
        use MonitorRoute::*;
        let open = [Self::OpenApi, Self::Webhook, Self::WhoAmI];
        let user = [
            Self::Status,
            Self::Ledger,
            Self::Validations,
            Self::Recommendations,
            Self::Requests,
            Self::Sync,
            Self::Credentials,
            Self::Smoke,
        ];
        let refreshes = [
            Section::Admins,
            Section::Services,
            Section::ProxyUsers,
            Section::Groups,
        ]
        .map(Refresh);
        let admin = [
            Sync,
            RefreshNodes,
            RefreshQueues,
            Groups,
            HaState,
            ToActive,
            ToStandby,
            Tokens,
            CreateToken,
            RevokeToken,
            Audit,
            Shutdown,
        ];
        let admin = admin.into_iter().chain(refreshes).map(Self::Admin);
        let leases = [
            LeaseRoute::Submit,
            LeaseRoute::Report,
            LeaseRoute::Token,
            LeaseRoute::Enter,
            LeaseRoute::Exit,
        ]
        .map(Self::Lease);
        let attempts = [
            AttemptRoute::Register,
            AttemptRoute::Allocate,
            AttemptRoute::Finish,
        ]
        .map(Self::Attempt);
        let locks = [LockRoute::PreReboot, LockRoute::SteadyState].map(Self::FleetLock);
        open.into_iter()
            .chain(user)
            .chain(leases)
            .chain(attempts)
            .chain(locks)
            .chain(Listing::ALL.map(Self::List))
            .chain(admin)
            .chain(
                [
                    ViewRoute::Overview,
                    ViewRoute::Plan,
                    ViewRoute::Instance,
                    ViewRoute::Log,
                ]
                .map(Self::View),
            )
            .chain([LoginRoute::Link, LoginRoute::In, LoginRoute::Out].map(Self::Login))
            .chain([Health, Readiness, Metrics, Targets].map(Self::Monitor))
    }

    /// With its parameter, which is empty if it has none.
    pub fn at(path: &str) -> Option<(Self, &str)> {
        Self::all().find_map(|route| match route.spec().around_parameter() {
            Some([before, _, after]) => {
                let parameter = path.strip_prefix(before)?.strip_suffix(after)?;
                (!parameter.is_empty() && !parameter.contains('/')).then_some((route, parameter))
            }
            None => (route.spec().path == path).then_some((route, "")),
        })
    }

    pub fn is_admin(self) -> bool {
        matches!(self, Self::Admin(_))
    }

    /// Whether its replies have an `ETag`.
    pub fn is_polled(self) -> bool {
        matches!(
            self,
            Self::View(ViewRoute::Overview | ViewRoute::Plan) | Self::List(Listing::Events)
        )
    }

    /// A login or a reading of the source changes nothing by itself: a revision has an audit entry of its own.
    pub fn is_inert(self) -> bool {
        matches!(
            self,
            Self::Sync | Self::Admin(AdminRoute::Sync) | Self::Webhook | Self::Login(_)
        )
    }

    /// Of a success.
    pub fn media_type(self) -> &'static str {
        if self == Self::Monitor(MonitorRoute::Metrics) {
            "text/plain; version=0.0.4; charset=utf-8"
        } else {
            JSON
        }
    }

    pub fn spec(self) -> Spec {
        match self {
            Self::OpenApi => {
                Spec::get("/v1/openapi.json", "Object", "This document").needing(Needs::Nothing)
            }
            Self::Webhook => Spec::change(
                "/v1/webhook",
                "Done",
                "Fetches at once, if GitHub or GitLab has signed the call",
            )
            .needing(Needs::Nothing),
            Self::WhoAmI => Spec::get("/v1/whoami", "Caller", "The caller's groups and services")
                .needing(Needs::Identity),
            Self::Status => Spec::get("/v1/status", "Status", "What `adm status -o json` prints"),
            Self::List(Listing::Events) => {
                Spec::get("/v1/events", "Events", "The events, oldest first")
            }
            Self::List(Listing::Operations) => Spec::get(
                "/v1/operations",
                "Operations",
                "The operations; without `read`, the caller's own",
            )
            .needing(Needs::Identity),
            Self::List(Listing::Instances) => Spec::get(
                "/v1/instances",
                "Objects",
                "The instances, with their config",
            ),
            Self::List(Listing::Revisions) => {
                Spec::get("/v1/revisions", "Revisions", "The revisions that are kept")
            }
            Self::Ledger => Spec::get(
                "/v1/ledger",
                "Ledger",
                "What the operator remembers, for `adm plan`",
            ),
            Self::Validations => Spec::get(
                "/v1/validations",
                "Validations",
                "Judges manifests as the next revision",
            )
            .taking("Manifests"),
            Self::Recommendations => Spec::get(
                "/v1/recommendations",
                "Recommendations",
                "Config values for manifests, with reasons",
            )
            .taking("Manifests"),
            Self::Requests => Spec::change(
                "/v1/requests",
                "Event",
                "Restarts, approves, overrides or steers an operation",
            )
            .taking("Request")
            .needing(Needs::RequestsOwn),
            Self::Sync => Spec::change(
                "/v1/sync",
                "Synced",
                "Reads the source again, and retries what failed",
            )
            .needing(Needs::Service(Service::Submit)),
            Self::Credentials => {
                Spec::change("/v1/credentials", "Credentials", "A declared user's keys")
                    .taking("Account")
                    .needing(Needs::Service(Service::Credentials))
            }
            Self::Smoke => Spec::change(
                "/v1/smoke",
                "SmokeResults",
                "Writes, reads and deletes an object through each gateway",
            )
            .taking("Smoke")
            .needing(Needs::Service(Service::Submit)),
            Self::Lease(route) => route.spec(),
            Self::Attempt(route) => route.spec().needing(Needs::AttemptToken),
            Self::FleetLock(route) => route
                .spec()
                .taking("FleetLock")
                .needing(Needs::Service(Service::Lease)),
            Self::Admin(route) => route.spec().needing(Needs::Service(Service::Admin)),
            Self::View(route) => route.spec(),
            Self::Login(route) => route.spec(),
            Self::Monitor(route) => route.spec(),
        }
    }
}

impl AdminRoute {
    fn spec(self) -> Spec {
        let refresh = |path, summary| Spec::change(path, "Done", summary);
        match self {
            Self::Sync => Spec::change(
                "/v1/admin/sync",
                "Synced",
                "Reads the source again, and retries what failed",
            ),
            Self::Refresh(Section::Admins) => {
                refresh("/v1/admin/refresh-admin-acl", "Loads the policy's `admins`")
            }
            Self::Refresh(Section::Services) => refresh(
                "/v1/admin/refresh-service-acl",
                "Loads the policy's `services`",
            ),
            Self::Refresh(Section::ProxyUsers) => refresh(
                "/v1/admin/refresh-proxy-users",
                "Loads the policy's `proxyUsers`",
            ),
            Self::Refresh(Section::Groups) => refresh(
                "/v1/admin/refresh-groups",
                "Loads the policy's `groups`, and forgets the system's",
            ),
            Self::RefreshNodes => {
                refresh("/v1/admin/refresh-nodes", "Loads the policy's `nodes`").taking("Grace")
            }
            Self::RefreshQueues => refresh(
                "/v1/admin/refresh-queues",
                "Loads the policy's `scheduling`",
            ),
            Self::Groups => Spec::get(
                "/v1/admin/get-groups",
                "Caller",
                "A user's groups and services",
            )
            .taking("User"),
            Self::HaState => Spec::get(
                "/v1/admin/ha-state",
                "HaState",
                "Whether this operator leads",
            ),
            Self::ToActive => Spec::change(
                "/v1/admin/transition-to-active",
                "HaState",
                "Takes over from the leader",
            ),
            Self::ToStandby => Spec::change(
                "/v1/admin/transition-to-standby",
                "HaState",
                "Lets another operator lead",
            ),
            Self::Tokens => Spec::get(
                "/v1/admin/tokens",
                "Tokens",
                "The tokens, without their secrets",
            ),
            Self::CreateToken => {
                Spec::change("/v1/admin/create-token", "NewToken", "Makes a token")
                    .taking("TokenRequest")
            }
            Self::RevokeToken => {
                Spec::change("/v1/admin/revoke-token", "Token", "Ends a token").taking("TokenId")
            }
            Self::Audit => Spec::get("/v1/admin/audit", "Audit", "This operator's audit log")
                .taking("AuditQuery"),
            Self::Shutdown => Spec::change(
                "/v1/admin/shutdown",
                "Done",
                "Stops the operator once its steps have ended",
            ),
        }
    }
}

impl LeaseRoute {
    fn spec(self) -> Spec {
        let spec = match self {
            Self::Submit => Spec::get("/v1/maintenance", "Report", "Submits a program's operation")
                .taking("Submission"),
            Self::Report => {
                return Spec::get("/v1/maintenance/{id}", "Report", "How it stands")
                    .needing(Needs::Identity);
            }
            Self::Token => Spec::change(
                "/v1/maintenance/{id}/token",
                "AttemptToken",
                "Its attempt's token, for its owner",
            ),
            Self::Enter => Spec::get(
                "/v1/hosts/enter",
                "Passage",
                "Asks for one host; repeat it until `done`",
            )
            .taking("Enter"),
            Self::Exit => Spec::get(
                "/v1/hosts/exit",
                "Passage",
                "Gives it back; `done` once it has caught up",
            )
            .taking("Exit"),
        };
        spec.needing(Needs::Service(Service::Lease))
    }
}

impl AttemptRoute {
    fn spec(self) -> Spec {
        match self {
            Self::Register => Spec::get(
                "/v1/attempt/register",
                "Registered",
                "Says that the program runs",
            )
            .taking("Registration"),
            Self::Allocate => Spec::get(
                "/v1/attempt/allocate",
                "Allocation",
                "The heartbeat: asks, releases and grants",
            )
            .taking("Allocate"),
            Self::Finish => Spec::get(
                "/v1/attempt/finish",
                "Done",
                "Ends the operation, and gives all hosts back",
            )
            .taking("Finish"),
        }
    }
}

impl LockRoute {
    fn spec(self) -> Spec {
        match self {
            Self::PreReboot => Spec::get(
                "/fleetlock/{token}/v1/pre-reboot",
                "Object",
                "FleetLock: takes the lock",
            ),
            Self::SteadyState => Spec::get(
                "/fleetlock/{token}/v1/steady-state",
                "Object",
                "FleetLock: releases it if it is held",
            ),
        }
    }
}

impl ViewRoute {
    fn spec(self) -> Spec {
        match self {
            Self::Overview => Spec::get(
                "/v1/overview",
                "Overview",
                "Hosts, troubles, operations and queues at a glance",
            ),
            Self::Plan => Spec::get(
                "/v1/plan",
                "Plan",
                "The pending plan, with its diff and the impact graph",
            ),
            Self::Instance => Spec::get(
                "/v1/instance",
                "Dossier",
                "An instance's state, and its config by layer",
            )
            .taking("InstanceName"),
            Self::Log => Spec::get(
                "/v1/instance/log",
                "Log",
                "The end of an instance's log, with secrets masked",
            )
            .taking("LogQuery")
            .needing(Needs::Service(Service::Logs)),
        }
    }
}

impl LoginRoute {
    fn spec(self) -> Spec {
        match self {
            Self::Link => Spec::change(
                "/v1/login-links",
                "LoginLink",
                "A code that opens one session as the caller",
            ),
            Self::In => Spec::change(
                "/v1/login",
                "Session",
                "Spends a code, and gives a session's token",
            )
            .taking("LoginCode")
            .needing(Needs::Nothing),
            Self::Out => Spec::change("/v1/logout", "Done", "Ends the caller's session")
                .needing(Needs::Identity),
        }
    }
}

impl MonitorRoute {
    fn spec(self) -> Spec {
        match self {
            Self::Health => Spec::get("/healthz", "Done", "Whether the operator is alive")
                .needing(Needs::Nothing),
            Self::Readiness => Spec::get("/readyz", "Done", "Whether it leads, and takes changes")
                .needing(Needs::Nothing),
            Self::Metrics => {
                Spec::get("/metrics", "Text", "Its metrics").needing(Needs::LoopbackOrRead)
            }
            Self::Targets => Spec::get(
                "/v1/prometheus/targets",
                "Targets",
                "Service discovery for CubeFS's metrics",
            )
            .needing(Needs::LoopbackOrRead),
        }
    }
}
