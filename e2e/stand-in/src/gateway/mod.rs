//! The objectnode: which path-style S3 call a request is, and who may make it.

mod directory;
mod errors;
mod objects;
mod signature;

use std::sync::Arc;
use std::time::SystemTime;

use crate::config::Config;
use crate::http::{self, Request, Response, Serving};
use crate::master_client::MasterClient;
use crate::protocol::{NORMAL_USER, User};
use crate::role::Server;
use crate::{log, ports};
use directory::{Bucket, Directory};
use errors::{ACCESS_DENIED, INVALID_ACCESS_KEY, S3Error, UNSUPPORTED};
use objects::Object;
use signature::Signature;

/// Under CubeFS's names.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    ListBuckets,
    GetObject,
    HeadObject,
    PutObject,
    DeleteObject,
}

struct Gateway {
    directory: Arc<Directory>,
    disabled_actions: Vec<String>,
}

/// `None` if the port was taken.
struct Listening(Option<Serving>);

impl Server for Listening {
    fn shut_down(&self) {
        self.0.iter().for_each(Serving::finish);
    }
}

pub fn start(config: &Config) -> Result<Arc<dyn Server>, String> {
    let port = config.quoted_number("listen")?.unwrap_or(80);
    let masters = MasterClient::new(config)?;
    (masters.get("/admin/getIp")).map_err(|error| error.to_string())?;
    let gateway = Gateway {
        directory: Directory::new(masters, config.boolean("strict", false)),
        disabled_actions: config.strings("disabledActions"),
    };
    // Like the real one, it stays up without its port and serves nothing.
    let listener = ports::listen(ports::ALL_INTERFACES, &port.to_string()).inspect_err(|error| {
        log::error(&format!("startMuxRestAPI: start http server fail: {error}"))
    });
    let serving = listener
        .map(|listener| http::serve(listener, move |request| Some(gateway.respond(request))));
    Ok(Arc::new(Listening(serving.ok())))
}

impl Gateway {
    fn respond(&self, request: &Request) -> Response {
        // CubeFS's router answers this before any handler runs.
        if request.method == "OPTIONS" && request.path() == "/" {
            return Response {
                status: 405,
                headers: Vec::new(),
                body: Vec::new(),
            };
        }
        let id = format!("{:032x}", fastrand::u128(..));
        let mut response = self.handle(request).unwrap_or_else(|error| {
            log::error(&format!("errorResponse: requestID({id}) {error:?}"));
            error.response(&request.target, &id)
        });
        response.headers.push(("Server", "CubeFS".to_owned()));
        response.headers.push(("X-Amz-Request-Id", id));
        response
    }

    fn handle(&self, request: &Request) -> Result<Response, S3Error> {
        let path = request.path().trim_start_matches('/');
        let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
        let action = action_of(request, bucket, key);
        if action.is_some_and(|action| {
            self.disabled_actions
                .contains(&format!("action:oss:{action:?}"))
        }) {
            return Err(ACCESS_DENIED);
        }
        let user = self.authenticate(request, bucket)?;
        if bucket.is_empty() {
            let user = user.ok_or(INVALID_ACCESS_KEY)?;
            return action.map(|_| self.list_buckets(&user)).ok_or(UNSUPPORTED);
        }
        let Bucket { owner, volume, .. } = self.directory.bucket(bucket)?;
        let (user, action) = (user.ok_or(ACCESS_DENIED)?, action.ok_or(UNSUPPORTED)?);
        let granted = is_granted(&user, bucket, action);
        if !granted && !user.policy.own_vols.iter().any(|name| name == bucket) {
            return Err(ACCESS_DENIED);
        }
        let object = Object::new(&volume, key);
        let (status, content) = match action {
            Action::PutObject => {
                let guest = if user.user_id == owner {
                    ""
                } else {
                    &user.user_id
                };
                object
                    .put(guest, &request.body)
                    .map(|()| (200, Vec::new()))?
            }
            Action::DeleteObject => object.delete().map(|()| (204, Vec::new()))?,
            _ => {
                let (guest, content) = object.get()?;
                // An object is private to its writer. Grants override that, and owning the volume does not.
                let writer = if guest.is_empty() { &owner } else { &guest };
                (granted || *writer == user.user_id)
                    .then_some((200, content))
                    .ok_or(ACCESS_DENIED)?
            }
        };
        Ok(Response::new(status, "application/octet-stream", content))
    }

    /// `None` for an anonymous request.
    fn authenticate(&self, request: &Request, bucket: &str) -> Result<Option<User>, S3Error> {
        let Some(signature) = Signature::of(request)? else {
            return Ok(None);
        };
        let Some(user) = self.directory.user(&signature.access_key)? else {
            if !bucket.is_empty() {
                self.directory.bucket(bucket)?;
            }
            return Err(INVALID_ACCESS_KEY);
        };
        signature.check(request, &user.secret_key, SystemTime::now())?;
        Ok(Some(user))
    }

    fn list_buckets(
        &self,
        User {
            user_id: id,
            policy,
            ..
        }: &User,
    ) -> Response {
        let describe = |name: &String| {
            let created = self
                .directory
                .bucket(name)
                .ok()?
                .create_time
                .replace(' ', "T");
            Some(format!(
                "<Bucket><CreationDate>{created}.000Z</CreationDate><Name>{name}</Name></Bucket>"
            ))
        };
        let buckets: String = policy
            .own_vols
            .iter()
            .chain(policy.authorized_vols.keys())
            .filter_map(describe)
            .collect();
        let listing = format!(
            "<Owner><ID>{id}</ID><DisplayName>{id}</DisplayName></Owner><Buckets>{buckets}</Buckets>"
        );
        Response::xml(
            200,
            &format!("<ListAllMyBucketsResult>{listing}</ListAllMyBucketsResult>"),
        )
    }
}

/// `None` for a call that the stand-in lacks, such as a copy or one about `?tagging`.
fn action_of(request: &Request, bucket: &str, key: &str) -> Option<Action> {
    let plain = request
        .query()
        .all(|(name, _)| name.starts_with("X-Amz-") || name == "x-id");
    match request.method.as_str() {
        "GET" if bucket.is_empty() => Some(Action::ListBuckets),
        _ if key.is_empty() || !plain || !request.header("x-amz-copy-source").is_empty() => None,
        "GET" => Some(Action::GetObject),
        "HEAD" => Some(Action::HeadObject),
        "PUT" => Some(Action::PutObject),
        "DELETE" => Some(Action::DeleteObject),
        _ => None,
    }
}

/// Root and admins may do anything. S3 ignores a grant's subdirectory, and grants of single actions.
fn is_granted(user: &User, volume: &str, action: Action) -> bool {
    let writes = matches!(action, Action::PutObject | Action::DeleteObject);
    let grants = user
        .policy
        .authorized_vols
        .get(volume)
        .into_iter()
        .flatten();
    let mut builtin = grants.filter_map(|grant| grant.strip_prefix("perm:builtin:"));
    user.user_type != NORMAL_USER || builtin.any(|grant| !writes || grant.ends_with("Writable"))
}
