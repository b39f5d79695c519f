fn main() -> std::process::ExitCode {
    keelback_filecheck::Suite::new("tests").tool("looped", env!("CARGO_BIN_EXE_looped")).main()
}
