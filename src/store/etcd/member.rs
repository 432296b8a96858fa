//! Calls to one member, as the location's user.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::{StreamExt, stream};
use hyper::http::uri::PathAndQuery;
use tonic::Streaming;
use tonic::client::Grpc;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::Channel;
use tonic_prost::ProstCodec;

use super::credentials;
use super::dial::dial;
use super::fault::Fault;
use super::wire::Request;
use crate::store::EtcdLocation;
use crate::store::location::Address;

const MAX_REPLY_BYTES: usize = 256 << 20;

/// A token is good on every member.
#[derive(Clone, Default)]
pub enum Login {
    #[default]
    Due,
    Needless,
    Token(AsciiMetadataValue),
}

pub struct Member {
    pub address: Address,
    location: Arc<EtcdLocation>,
    login: Arc<Mutex<Login>>,
    channel: Mutex<Option<Channel>>,
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Member {
    pub fn new(address: Address, location: Arc<EtcdLocation>, login: Arc<Mutex<Login>>) -> Self {
        Self {
            address,
            location,
            login,
            channel: Mutex::default(),
        }
    }

    /// The next call makes a new connection. Calls under way keep the old one.
    pub fn hang_up(&self) {
        locked(&self.channel).take();
    }

    pub async fn call<R: Request>(&self, request: &R) -> Result<R::Reply, Fault> {
        match self.call_as(self.login().await?, request).await {
            Err(Fault::StaleToken | Fault::NoUser) if self.location.user.is_some() => {
                *locked(&self.login) = Login::Due;
                self.call_as(self.login().await?, request).await
            }
            result => result,
        }
    }

    /// Sends one request, and keeps the stream open for any number of replies.
    pub async fn subscribe<R: Request>(&self, request: R) -> Result<Streaming<R::Reply>, Fault> {
        let request = with_metadata(
            stream::iter([request]).chain(stream::pending()),
            self.login().await?,
        );
        let path = PathAndQuery::from_static(R::PATH);
        Ok(self
            .grpc()
            .await?
            .streaming(request, path, ProstCodec::default())
            .await?
            .into_inner())
    }

    /// A stream of one request and one reply looks the same, so this also serves for keep-alives.
    async fn call_as<R: Request>(&self, login: Login, request: &R) -> Result<R::Reply, Fault> {
        let request = with_metadata(request.clone(), login);
        let path = PathAndQuery::from_static(R::PATH);
        match self
            .grpc()
            .await?
            .unary(request, path, ProstCodec::default())
            .await
        {
            Ok(reply) => Ok(reply.into_inner()),
            Err(status) if !self.location.tls && std::error::Error::source(&status).is_some() => {
                Err(Fault::Away(format!(
                    "{}; does it expect TLS?",
                    Fault::from(status)
                )))
            }
            Err(status) => Err(status.into()),
        }
    }

    async fn grpc(&self) -> Result<Grpc<Channel>, Fault> {
        let open = locked(&self.channel).clone();
        let channel = match open {
            Some(channel) => channel,
            None => {
                let channel = dial(&self.location, &self.address).await?;
                locked(&self.channel).insert(channel).clone()
            }
        };
        let mut grpc = Grpc::new(channel).max_decoding_message_size(MAX_REPLY_BYTES);
        grpc.ready()
            .await
            .map_err(|cause| Fault::Away(crate::http::root_cause(&cause)))?;
        Ok(grpc)
    }

    async fn login(&self) -> Result<Login, Fault> {
        let known = locked(&self.login).clone();
        if !matches!(known, Login::Due) {
            return Ok(known);
        }
        let Some(request) = credentials::login(&self.location)? else {
            return Ok(Login::Needless);
        };
        let login = match self.call_as(Login::Needless, &request).await {
            Ok(reply) => Login::Token(reply.token.parse().map_err(|_| Fault::StaleToken)?),
            Err(Fault::OpenToAll) => Login::Needless,
            Err(fault) => return Err(fault),
        };
        *locked(&self.login) = login.clone();
        Ok(login)
    }
}

fn with_metadata<T>(message: T, login: Login) -> tonic::Request<T> {
    let mut request = tonic::Request::new(message);
    // A member that has no leader then says so, where it would otherwise wait for one.
    request
        .metadata_mut()
        .insert("hasleader", AsciiMetadataValue::from_static("true"));
    if let Login::Token(token) = login {
        request.metadata_mut().insert("token", token);
    }
    request
}
