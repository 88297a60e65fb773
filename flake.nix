{
  description = "Sandboxed end-to-end tests for command-line programs, with evidence that verifies";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.05";

  outputs =
    { self, nixpkgs }:
    let
      systems = [
        "x86_64-linux"
        "aarch64-linux"
        "aarch64-darwin"
      ];
      forEachSystem = make: nixpkgs.lib.genAttrs systems (system: make system nixpkgs.legacyPackages.${system});

      # Only what the compiler reads, so that a change to the docs builds nothing again.
      source = builtins.path {
        name = "proofrun-source";
        path = ./.;
        filter = path: _: builtins.match "/(Cargo\\.toml|Cargo\\.lock|pipeline(/.*)?)" (nixpkgs.lib.removePrefix (toString ./.) path) != null;
      };
    in
    {
      # An app that runs the suite of the current folder. `tools` are packages that its images or scripts need on the host.
      lib.mkE2e =
        {
          system,
          arguments ? [ ],
          tools ? [ ],
        }:
        let
          pkgs = nixpkgs.legacyPackages.${system};
          script = pkgs.writeShellApplication {
            name = "e2e";
            runtimeInputs = [ self.packages.${system}.default pkgs.git ] ++ tools;
            text = ''exec proofrun run ${nixpkgs.lib.escapeShellArgs arguments} "$@"'';
          };
        in
        {
          type = "app";
          program = "${script}/bin/e2e";
        };

      packages = forEachSystem (
        system: pkgs: {
          default = pkgs.rustPlatform.buildRustPackage {
            pname = "proofrun";
            version = (builtins.fromTOML (builtins.readFile ./Cargo.toml)).workspace.package.version;
            src = source;
            cargoLock.lockFile = ./Cargo.lock;
            # The tests need namespaces, daemons and a browser, which a Nix build has not.
            doCheck = false;
            meta.mainProgram = "proofrun";
          };
          # For `docker load`: an image for Kubernetes pods, and for machines that have only a container engine.
          runner = pkgs.dockerTools.buildLayeredImage {
            name = "proofrun-runner";
            tag = "latest";
            contents = [ self.packages.${system}.default pkgs.bash pkgs.coreutils pkgs.git pkgs.cacert ];
          };
        }
      );

      apps = forEachSystem (
        system: pkgs: {
          e2e = self.lib.mkE2e {
            inherit system;
            tools = [ pkgs.micromamba pkgs.gnutar ];
          };
        }
      );

      devShells = forEachSystem (
        system: pkgs: {
          default = pkgs.mkShell {
            packages = [ pkgs.cargo pkgs.rustc pkgs.clippy pkgs.rustfmt pkgs.git pkgs.jq pkgs.sqlite pkgs.shellcheck ];
          };
        }
      );

      checks = forEachSystem (
        system: pkgs: {
          installed = pkgs.runCommand "proofrun-installed" { nativeBuildInputs = [ self.packages.${system}.default ]; } ''
            proofrun verify ${./proof/bundles/format-1.tar.gz}
            PROOFRUN_CACHE=$TMPDIR/cache proofrun -C ${./fixtures/quickstart} list >$out
          '';
        }
      );
    };
}
