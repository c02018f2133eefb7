# Builds the command and the wheel on each platform, and runs both there. A tag such as v1.2.3 then gets a draft release
# that holds them. A run that is started by hand only builds.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install Rust and maturin
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal
          rustup default "$version"
          pip install --constraint <(grep '^maturin==' .ci/requirements.txt) maturin
      - name: Build the command
        run: |
          cargo build --release --locked
          mkdir dist
          tar -czf "dist/ridge-stream-$TARGET.tar.gz" README.md LICENSE-APACHE LICENSE-MIT -C target/release ridge-stream
      - name: Build the wheel
        run: maturin build --release --locked --manifest-path python/Cargo.toml --out dist
      - name: Run both outside the checkout
        working-directory: ${{ runner.temp }}
        run: |
          tar -xzf "$GITHUB_WORKSPACE/dist/ridge-stream-$TARGET.tar.gz"
          ./ridge-stream demo --rows 20000
          pip install "$GITHUB_WORKSPACE"/dist/*.whl
          python -c 'from ridge_stream import Ridge; print(Ridge().fit("demo.parquet", target="y").coef_)'
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Draft the release
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.tar.gz *.whl > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." -- *
