# Functions that install what the scripts need. Source it from the project's root.

fail() {
    echo "error: $*" >&2
    exit 1
}

# Rust with the given rustup components, and a C compiler for zstd, ring and mimalloc.
need_rust() {
    PATH="$PATH:$HOME/.cargo/bin"
    command -v cc >/dev/null || fail "a C compiler is needed, such as Debian's build-essential"
    command -v cargo >/dev/null || fail "Rust 1.95 or later is needed: https://rustup.rs"
    for component in "$@"; do
        cargo "${component#rust}" --version >/dev/null 2>&1 || rustup component add "$component"
    done
    need_nasm
}

# The assembler for the JPEG library's x86-64 vector code. Feedmill builds without it too.
need_nasm() {
    PATH="$PATH:$PWD/.tools/nasm/bin"
    if [ "$(uname -m)" != x86_64 ] || command -v nasm >/dev/null; then
        return
    elif command -v micromamba >/dev/null; then
        micromamba create --yes --quiet --prefix "$PWD/.tools/nasm" --override-channels \
            --channel conda-forge nasm
    elif command -v apt-get >/dev/null && [ "$(id -u)" = 0 ]; then
        apt-get update -qq && apt-get install -qq --yes nasm
    elif command -v brew >/dev/null; then
        brew install --quiet nasm
    else
        false
    fi || echo "warning: some JPEG files will decode more slowly unless you install nasm first," \
        "as with \`sudo apt-get install nasm\`" >&2
}

# Activates .venv, with the test dependencies of pyproject.toml in it.
need_python() {
    command -v python3 >/dev/null || fail "Python 3.11 or later is needed"
    [ -x .venv/bin/python ] || python3 -m venv .venv
    source .venv/bin/activate
    [ -x .venv/bin/uv ] || python -m pip install --quiet uv
    uv pip install --quiet --group test
    # Without cached bytecode, every process that imports torch compiles it again.
    unset PYTHONDONTWRITEBYTECODE
}

# The S3 server that the storage tests start on loopback. Without it, they are skipped.
need_rclone() {
    PATH="$PWD/.tools/rclone/bin:$PATH"
    if rclone serve s3 --help 2>/dev/null | grep -q -e --auth-key; then
        return
    elif command -v micromamba >/dev/null; then
        micromamba create --yes --quiet --prefix "$PWD/.tools/rclone" --override-channels \
            --channel conda-forge "rclone>=1.73"
    else
        echo "warning: the S3 tests need rclone 1.73 or later (https://rclone.org), or micromamba" \
            "to install it with" >&2
    fi
}

# The browser in which the tests open the pages of `feedmill show`. Without it, those are skipped.
need_chromium() {
    if command -v "${CHROMIUM:-chromium}" >/dev/null; then
        return
    elif command -v apt-get >/dev/null && [ "$(id -u)" = 0 ]; then
        apt-get update -qq && apt-get install -qq --yes --no-install-recommends chromium
    else
        false
    fi || echo "warning: the browser tests need Chromium, on the path or named by CHROMIUM" >&2
}

# cargo-fuzz, and the C++ compiler that builds libFuzzer.
need_cargo_fuzz() {
    PATH="$PATH:$PWD/.tools/cargo-fuzz/bin"
    command -v c++ >/dev/null || fail "a C++ compiler is needed, such as Debian's build-essential"
    command -v cargo-fuzz >/dev/null ||
        cargo install --locked --debug --root .tools/cargo-fuzz cargo-fuzz@0.13.2
}
