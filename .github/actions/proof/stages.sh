#!/usr/bin/env bash
# The steps of action.yml. Inputs arrive as variables, so that none of them is ever read as code.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../../.." && pwd)
own=$RUNNER_TEMP/proofrun
PATH=$own/bin:$PATH

version() {
    cd "$checkout"
    digest=$(find Cargo.toml Cargo.lock pipeline -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum)
    echo "digest=${digest%% *}" >>"$GITHUB_OUTPUT"
}

install() {
    if [[ ! -x $own/bin/proofrun ]]; then
        rustup toolchain install 1.95.0 --profile minimal --no-self-update
        cargo +1.95.0 install --locked --root "$own" --target-dir "$own/target" --path "$checkout/pipeline/cli"
    fi
    # Only on a machine that is thrown away after the job. Elsewhere, proofrun falls back to Docker.
    if [[ ${RUNNER_ENVIRONMENT:-} == github-hosted && -e /proc/sys/kernel/apparmor_restrict_unprivileged_userns ]]; then
        sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
    fi
}

# What a pull request is merged into, if the checkout has that commit.
base() {
    local git=(git -C "$DIRECTORY" rev-parse --verify --quiet)
    if [[ $GITHUB_EVENT_NAME == pull_request && $("${git[@]}" HEAD) == "$GITHUB_SHA" ]] && "${git[@]}" HEAD^2 >/dev/null; then
        "${git[@]}" HEAD^1
    fi
}

# upload FILE [SUFFIX]: what the next step uploads, and what its artifact's name ends in.
upload() {
    printf 'suffix=%s\narchive=%s\n' "${2:-}" "$1" >>"$GITHUB_OUTPUT"
}

# Prints those of its arguments that `proofrun build` takes too, each followed by a NUL.
for_build() {
    while (($#)); do
        case $1 in
        --engine | --image) printf '%s\0' "$1" "${2:-}" && shift ;;
        --engine=* | --image=* | --strict | --reproducible) printf '%s\0' "$1" ;;
        esac
        shift || :
    done
}

# without FLAG ARGUMENT...: prints the other arguments in the same way.
without() {
    local word
    for word in "${@:2}"; do
        [[ $word == "$1" ]] || printf '%s\0' "$word"
    done
}

prove() {
    local base command=(run) more file=proof suffix='' code=0
    # An earlier use of the action in this job must not pass for this one.
    rm -rf "$own/proof" "$own/proof.tar.gz"
    base=$(base)
    read -rd '' -a more <<<"$ARGUMENTS" || :
    mapfile -d '' more < <(without --fresh "${more[@]}")
    if [[ $COMPARE == true && $PART == build ]]; then
        echo "::warning::A sharded proof compares nothing. Compare in a job of its own."
    fi
    if [[ -n $base ]]; then
        [[ $COMPARE == true && -z $PART ]] && command=(compare "$base")
        command+=(--changed-since "$base")
    elif [[ $COMPARE == true && $GITHUB_EVENT_NAME == pull_request ]]; then
        echo "::warning::There is no base to compare with. Check out the merge commit, with fetch-depth: 2."
    fi
    case $PART in
    "") ;;
    build)
        mapfile -d '' more < <(for_build "${more[@]}")
        proofrun -C "$DIRECTORY" build --to "$own/subject.tar" "${more[@]}"
        upload "$own/subject.tar" -subject
        return
        ;;
    merge) command=(merge "$own"/parts/shard-*.tar.gz) more=() ;;
    *)
        file=shard-${PART%/*} suffix=-shard-${PART%/*}
        command+=(--shard "$PART")
        if [[ -f $own/parts/subject.tar ]]; then
            command+=(--built "$own/parts/subject.tar")
            mapfile -d '' more < <(without --reproducible "${more[@]}")
        fi
        ;;
    esac
    [[ $PART == merge ]] || command+=(--fresh)
    proofrun -C "$DIRECTORY" "${command[@]}" --out "$own/proof" "${more[@]}" || code=$?
    if [[ -d $own/proof ]]; then
        proofrun -C "$DIRECTORY" publish "$own/proof" --to "$own/$file.tar.gz"
        upload "$own/$file.tar.gz" "$suffix"
    fi
    # A base that cannot be built is no fault of the change.
    if [[ $code == 3 && ${command[0]} == compare ]] && proofrun verify "$own/proof" >/dev/null 2>&1; then
        echo "::warning::The change is proven, but the base could not be run, so nothing counts as fixed or broken."
        code=0
    fi
    return "$code"
}

# Where nothing was packed, this makes the comment say that there is no proof.
show() {
    proofrun -C "$DIRECTORY" publish "$own/proof.tar.gz" --to github --name "$NAME"
}

"$1"
