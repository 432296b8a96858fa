//! Costly answers that are the same for all callers, so that many pages cost the engine no more than one.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use super::failure::{Answer, Failure};
use super::json::Json;

const SHARED_FOR: Duration = Duration::from_millis(250);

pub struct Shared<T>(Mutex<Option<(Instant, Arc<T>)>>);

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Shared<T> {
    pub async fn get_or(&self, make: impl Future<Output = Result<T, Failure>>) -> Answer<Arc<T>> {
        let mut last = self.0.lock().await;
        if let Some((_, answer)) = last.as_ref().filter(|(at, _)| at.elapsed() < SHARED_FOR) {
            return Ok(Json(answer.clone()));
        }
        let answer = Arc::new(make.await?);
        *last = Some((Instant::now(), answer.clone()));
        Ok(Json(answer))
    }
}
