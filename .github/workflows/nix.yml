name: nix

on:
  push:
    branches: [main]
  pull_request:
    paths: [flake.nix, flake.lock, Cargo.lock]

permissions:
  contents: read

jobs:
  flake:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Allow user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - uses: cachix/install-nix-action@13d8dd58da0234aa297dedd986986ccb8e7f3e24 # v31.11.1
      - run: nix flake check --no-update-lock-file
      - run: nix develop --command cargo --version
      - run: nix run .#e2e
      - run: nix run . -- verify .proofrun/proof --commit HEAD
