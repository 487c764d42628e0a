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
        # The image is Ubuntu 22.04 with build tools, and has glibc 2.35.
        include:
          - { target: linux-x86_64, runner: ubuntu-24.04, image: "buildpack-deps:jammy" }
          - { target: linux-arm64, runner: ubuntu-24.04-arm, image: "buildpack-deps:jammy" }
          - { target: macos-x86_64, runner: macos-15-intel }
          - { target: macos-arm64, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    # Without an image, as on macOS, the job runs on the runner itself.
    container:
      image: ${{ matrix.image }}
      options: --init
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
        env:
          # The runner's own cache holds a Python that was built for a newer glibc than the image's.
          AGENT_TOOLSDIRECTORY: ${{ matrix.image && '/opt/hostedtoolcache' || '' }}
      - run: make release
        env:
          # Where cryptography is built from source, its OpenSSL must not clash with Python's.
          OPENSSL_STATIC: "1"
      - name: Check that the tag and the target are the archive's
        run: test -f "dist/queen-supervisor-${GITHUB_REF_NAME#v}-$TARGET.tar.gz"
      - run: make test TESTS=tests.release
      - uses: actions/upload-artifact@v7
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
      - uses: actions/download-artifact@v8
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
