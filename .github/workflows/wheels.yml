# Builds the wheels and the sdist, and runs the main job on each. It publishes nothing.
name: Wheels

on:
  push:
    tags: ["v*"]
  pull_request:
    paths: [.github/workflows/wheels.yml, Cargo.lock, pyproject.toml, scripts/**]
  workflow_dispatch:

permissions:
  contents: read

env:
  # The point releases 1.96.1, 1.97.1 and 1.98.1 each fixed a miscompilation.
  RUSTUP_TOOLCHAIN: 1.98.1

jobs:
  wheel:
    name: ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - platform: linux-x86_64
            runner: ubuntu-24.04
            nasm: sudo apt-get update && sudo apt-get install --yes nasm
          - platform: linux-aarch64
            runner: ubuntu-24.04-arm
          - platform: macos-x86_64
            runner: macos-15-intel
            nasm: brew install nasm
          - platform: macos-arm64
            runner: macos-15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # The oldest that the wheel serves.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - if: matrix.nasm
        run: ${{ matrix.nasm }}
      - run: scripts/wheel wheel
      - run: scripts/installs --wheel dist/*.whl wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.platform }}
          path: dist/*.whl
          if-no-files-found: error

  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: sudo apt-get update && sudo apt-get install --yes nasm
      - run: scripts/installs --profile dev sdist git cargo
      - run: scripts/wheel sdist
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error
