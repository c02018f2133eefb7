//! The `ridge-stream` command.

fn main() -> std::process::ExitCode {
    ridge_stream::cli::run(std::env::args_os()).into()
}
