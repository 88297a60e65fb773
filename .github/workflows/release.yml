name: release

on:
  push:
    tags: ["v*"]

permissions: {}

jobs:
  # It runs the project's code, so it can neither sign nor publish.
  prove:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install what the image is made with
        run: .github/install-micromamba.sh
      - name: Install the proofrun that runs the proof
        run: .github/actions/proof/stages.sh install && echo "$RUNNER_TEMP/proofrun/bin" >>"$GITHUB_PATH"
      # Docker lends the kernel's caps, which the runner's own user may not have.
      - name: Build twice, and run the suite
        run: proofrun run --engine docker --strict --reproducible --save-subject "$RUNNER_TEMP/subject"
      - name: Write what is to be signed
        run: |
          binary=$RUNNER_TEMP/release/proofrun-x86_64-linux
          install -D "$RUNNER_TEMP/subject/bin/proofrun" "$binary"
          proofrun attest .proofrun/proof --unsigned --subject "$binary" --out "$RUNNER_TEMP/release"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: release
          path: ${{ runner.temp }}/release
          if-no-files-found: error

  publish:
    needs: prove
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      attestations: write # to store the statements
      contents: write # to make the release
      id-token: write # to sign with no key
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: release
      - id: tests
        uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with:
          subject-checksums: subject.sha256
          predicate-type: https://in-toto.io/attestation/test-result/v0.1
          predicate-path: tests.predicate.json
      # With no predicate, it signs GitHub's own provenance of this workflow.
      - id: provenance
        uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with:
          subject-checksums: subject.sha256
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
          TESTS: ${{ steps.tests.outputs.bundle-path }}
          PROVENANCE: ${{ steps.provenance.outputs.bundle-path }}
        run: |
          cp "$TESTS" tests.sigstore.json
          cp "$PROVENANCE" provenance.sigstore.json
          # Only what is signed is released.
          rm ./*.predicate.json
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./*
