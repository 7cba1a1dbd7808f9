//! The `feedmill` program.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    feedmill_cli::allocator::reuse_large_blocks();
    feedmill_cli::main(std::env::args_os()).into()
}
