use std::process::ExitCode;

/// glibc's allocator keeps what hundreds of logins at once have taken.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    adm::cli::run().await
}
