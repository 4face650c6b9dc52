# Makes the tarball of `tests/run package`. For a tag such as v0.1.0, it also drafts a release that holds it.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    runs-on: ubuntu-24.04
    # The binary needs the glibc that it is built on, and Debian 12's is older than the runner's.
    container: rust:1.95-bookworm
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install CMake and Python
        run: apt-get update && apt-get install -y --no-install-recommends cmake python3
      - name: Make the tarball
        run: |
          git config --global --add safe.directory "$PWD"
          tests/run package
      - name: Try the tarball
        run: |
          tar -xzf target/dist/spout-*.tar.gz --strip-components 1 --no-overwrite-dir -C /usr/local
          spout demo
      - name: Compare the tag with the version
        if: github.ref_type == 'tag'
        run: diff <(spout --version) <(echo "spout ${GITHUB_REF_NAME#v}")
      - uses: actions/upload-artifact@v4
        with:
          name: tarball
          path: target/dist/spout-*.tar.gz*
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: tarball
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum --check spout-*.sha256
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes spout-*
