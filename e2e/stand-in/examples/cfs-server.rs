fn main() -> std::process::ExitCode {
    adm_stand_in::server::main()
}
