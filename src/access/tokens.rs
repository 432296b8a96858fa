//! Bearer tokens, `adm_<id>_<secret>`. The store keeps only a hash of each.

use std::fmt;
use std::str::FromStr;

use adm_controllers::model::names::UserName;
use adm_controllers::model::time::Timestamp;
use adm_controllers::workflows::maintenance::AttemptToken;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::store::{Store, Write};

const RECORDS: &str = "token/";
const PREFIX: &str = "adm_";
const ATTEMPT_PREFIX: &str = "admop_";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String)]
pub struct TokenId([u8; 6]);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub id: TokenId,
    pub user: UserName,
    pub by: UserName,
    pub created: Timestamp,
    pub expires: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    #[serde(flatten)]
    token: Token,
    /// The secret has 256 random bits, so a plain hash protects it.
    sha256: String,
}

impl Token {
    fn lasts(&self, now: Timestamp) -> bool {
        self.expires.is_none_or(|end| now < end)
    }
}

impl fmt::Display for TokenId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl FromStr for TokenId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text)
            .map(Self)
            .map_err(|_| "a token's id has 12 hex digits; see `adm admin token list`")
    }
}

impl TryFrom<String> for TokenId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<TokenId> for String {
    fn from(id: TokenId) -> Self {
        id.to_string()
    }
}

pub(super) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|cause| anyhow::anyhow!("there are no random numbers: {cause}"))?;
    Ok(bytes)
}

pub(super) fn hash(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// Each with its version.
async fn records(store: &dyn Store, id: Option<TokenId>) -> Result<Vec<(i64, Record)>> {
    let entries = store
        .list(&format!(
            "{RECORDS}{}",
            id.map(String::from).unwrap_or_default()
        ))
        .await?;
    entries
        .iter()
        .map(|entry| Ok((entry.version, serde_json::from_str(&entry.value)?)))
        .collect()
}

/// Also gives the token's text, which cannot be had again.
pub async fn create(
    store: &dyn Store,
    user: UserName,
    by: UserName,
    created: Timestamp,
    expires: Option<Timestamp>,
) -> Result<(Token, String)> {
    let token = Token {
        id: TokenId(random()?),
        user,
        by,
        created,
        expires,
    };
    let text = format!("{PREFIX}{}_{}", token.id, hex::encode(random::<32>()?));
    let value = serde_json::to_string(&Record {
        token: token.clone(),
        sha256: hash(&text),
    })?;
    store
        .commit(vec![Write {
            key: format!("{RECORDS}{}", token.id),
            expect: None,
            value: Some(value),
        }])
        .await?;
    Ok((token, text))
}

pub async fn list(store: &dyn Store) -> Result<Vec<Token>> {
    let mut tokens: Vec<_> = records(store, None)
        .await?
        .into_iter()
        .map(|(_, record)| record.token)
        .collect();
    tokens.sort_by_key(|token| token.created);
    Ok(tokens)
}

pub async fn revoke(store: &dyn Store, id: TokenId) -> Result<Token> {
    let found = records(store, Some(id)).await?.pop();
    let (version, record) =
        found.with_context(|| format!("there is no token {id}; see `adm admin token list`"))?;
    store
        .commit(vec![Write {
            key: format!("{RECORDS}{id}"),
            expect: Some(version),
            value: None,
        }])
        .await?;
    Ok(record.token)
}

/// `None` if it is unknown, revoked or expired. Nothing is cached, so that a revocation holds at once on every operator.
pub async fn verify(store: &dyn Store, text: &str, now: Timestamp) -> Result<Option<Token>> {
    let id = text
        .strip_prefix(PREFIX)
        .and_then(|rest| rest.split_once('_')?.0.parse().ok());
    let Some(id) = id else { return Ok(None) };
    let record = records(store, Some(id))
        .await?
        .pop()
        .filter(|(_, record)| record.sha256 == hash(text));
    Ok(record
        .map(|(_, record)| record.token)
        .filter(|token| token.lasts(now)))
}

/// Whether a token that was once verified has been neither revoked nor outlived.
pub async fn is_valid(store: &dyn Store, id: TokenId, now: Timestamp) -> Result<bool> {
    Ok(records(store, Some(id))
        .await?
        .iter()
        .any(|(_, record)| record.token.lasts(now)))
}

/// For one operation's program. Also gives the text, `admop_<operation>_<secret>`.
pub fn for_attempt(operation: u64) -> Result<(AttemptToken, String)> {
    let text = format!(
        "{ATTEMPT_PREFIX}{operation}_{}",
        hex::encode(random::<32>()?)
    );
    Ok((
        AttemptToken {
            operation,
            digest: hash(&text).into(),
        },
        text,
    ))
}

pub fn parse_attempt(text: &str) -> Option<AttemptToken> {
    let operation = text
        .strip_prefix(ATTEMPT_PREFIX)?
        .split_once('_')?
        .0
        .parse()
        .ok()?;
    Some(AttemptToken {
        operation,
        digest: hash(text).into(),
    })
}
