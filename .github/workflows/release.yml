# Builds the self-contained release for a tag vVERSION, signs it and publishes it.
# This workflow passes actionlint, and has never been run.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        # A bundle needs the system it was built on or a newer one, so these are old on purpose.
        include:
          - { target: linux-x86_64, runner: ubuntu-22.04 }
          - { target: linux-arm64, runner: ubuntu-22.04-arm }
          - { target: macos-x86_64, runner: macos-15-intel }
          - { target: macos-arm64, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make release
        env:
          # Where cryptography is built from source, its OpenSSL must not clash with Python's.
          OPENSSL_STATIC: "1"
      - name: Check that the tag and the target are the archive's
        run: test -f "dist/queen-supervisor-${GITHUB_REF_NAME#v}-$TARGET.tar.gz"
      - run: make test TESTS=tests.release
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.target }}
          path: dist/*.tar.gz
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      id-token: write # the identity that Sigstore certifies
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v6
        with:
          path: dist
          merge-multiple: true
      - run: PYTHONPATH=src python3 packaging/write_manifest.py dist
      - uses: sigstore/cosign-installer@v4.0.0
      - name: Sign, and verify as the manual does
        working-directory: dist
        run: |
          for file in manifest.json SHA256SUMS; do
            cosign sign-blob --yes --bundle "$file.sigstore.json" "$file"
            cosign verify-blob --bundle "$file.sigstore.json" \
              --certificate-identity "$GITHUB_SERVER_URL/$GITHUB_WORKFLOW_REF" \
              --certificate-oidc-issuer https://token.actions.githubusercontent.com "$file"
          done
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
