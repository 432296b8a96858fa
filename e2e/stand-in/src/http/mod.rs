//! HTTP/1 for code that blocks.

mod client;
mod message;
mod server;

use std::sync::LazyLock;

pub use client::{call, exchange, send};
pub use message::{Request, Response};
pub use server::{Serving, serve};
use tokio::runtime::{Builder, Runtime};

/// It only moves bytes. Each handler gets a thread that it may block.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build();
    runtime.expect("a thread can be started")
});
