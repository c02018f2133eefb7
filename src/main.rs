//! The `ridge-stream` command.

#[global_allocator]
static ALLOCATOR: ridge_stream::HugePages = ridge_stream::HugePages;

fn main() -> std::process::ExitCode {
    ridge_stream::cli::run(std::env::args_os()).into()
}
