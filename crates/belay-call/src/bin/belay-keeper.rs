//! A keeper for programs that cannot call `belay_call::enter`, such as test binaries.

fn main() -> std::process::ExitCode {
    belay_call::enter([]);
    eprintln!("belay-keeper is started by `Keepers::with_helper`, not by hand");
    std::process::ExitCode::from(2)
}
