# Stands in for nixpkgs where that cannot be had. It wraps this machine's programs, and takes only the arguments that it
# models, so it proves the wiring of proofrun's flake and nothing about nixpkgs. `.ci/nix` writes host.json.
{
  outputs =
    { self }:
    let
      inherit (builtins) concatStringsSep listToAttrs replaceStrings stringLength substring;
      host = builtins.fromJSON (builtins.readFile ./host.json);
      genAttrs = names: make: listToAttrs (map (name: { inherit name; value = make name; }) names);
      searchPath = packages: concatStringsSep "" (map (package: "${package}/bin:") packages);
      run = name: packages: attributes: script: derivation (attributes // {
        inherit name;
        inherit (host) system;
        builder = "/usr/bin/bash";
        args = [ "-euc" script ];
        PATH = "${searchPath packages}${host.toolchain}/bin:/usr/bin";
      });
      wrap = name: run name [ ] { } "mkdir -p $out/bin; ln -s ${host.programs.${name}} $out/bin";
    in
    {
      lib = {
        inherit genAttrs;
        removePrefix = prefix: text: assert substring 0 (stringLength prefix) text == prefix; substring (stringLength prefix) (-1) text;
        escapeShellArgs = words: concatStringsSep " " (map (word: "'${replaceStrings [ "'" ] [ "'\\''" ] word}'") words);
      };
      # Other systems are only evaluated.
      legacyPackages = genAttrs [ "x86_64-linux" "aarch64-linux" "aarch64-darwin" ] (_: genAttrs (builtins.attrNames host.programs) wrap // {
        cacert = run "cacert" [ ] { } "mkdir $out";
        dockerTools.buildLayeredImage = { name, tag, contents }: run name contents { } "command -v proofrun >$out";
        mkShell = { packages }: run "shell" packages { } "echo $PATH >$out";
        runCommand = name: { nativeBuildInputs }: run name nativeBuildInputs { };
        writeShellApplication = { name, runtimeInputs, text }:
          run name [ ] { text = "#!/usr/bin/bash\nset -euo pipefail\nexport PATH=${searchPath runtimeInputs}$PATH\n${text}"; }
            "mkdir -p $out/bin; echo \"$text\" >$out/bin/$name; chmod +x $out/bin/$name; shellcheck $out/bin/$name";
        rustPlatform.buildRustPackage = { pname, version, src, cargoLock, doCheck, meta }:
          assert !doCheck;
          run "${pname}-${version}" [ ] { } ''
            cmp ${cargoLock.lockFile} ${src}/Cargo.lock
            CARGO_HOME=$PWD/home cargo build --release --frozen --manifest-path ${src}/Cargo.toml --target-dir target \
              --config 'source.crates-io.replace-with="vendor"' --config 'source.vendor.directory="${host.vendor}"'
            install -D target/release/${meta.mainProgram} $out/bin/${meta.mainProgram}
          '' // { inherit meta pname; };
      });
    };
}
