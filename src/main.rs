use std::process::ExitCode;

#[tokio::main]
async fn main() -> ExitCode {
    adm::cli::run().await
}
