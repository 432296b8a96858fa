use std::process::ExitCode;

/// With glibc's allocator, an operator of 10,000 instances holds half as much memory again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    adm::cli::run().await
}
