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

prove() {
    local base command=(run) more file=proof suffix='' code=0
    base=$(base)
    read -rd '' -a more <<<"$ARGUMENTS" || :
    if [[ -n $base ]]; then
        [[ $COMPARE == true && -z $PART ]] && command=(compare "$base")
        command+=(--changed-since "$base")
    elif [[ $COMPARE == true && $GITHUB_EVENT_NAME == pull_request ]]; then
        echo "::warning::There is no base to compare with. Check out the merge commit, with fetch-depth: 2."
    fi
    case $PART in
    "") ;;
    build)
        proofrun -C "$DIRECTORY" build --to "$own/subject.tar" "${more[@]}"
        upload "$own/subject.tar" -subject
        return
        ;;
    merge) command=(merge "$own"/parts/shard-*.tar.gz) more=() ;;
    *)
        file=shard-${PART%/*} suffix=-shard-${PART%/*}
        command+=(--shard "$PART")
        [[ -f $own/parts/subject.tar ]] && command+=(--built "$own/parts/subject.tar")
        ;;
    esac
    # An earlier use of the action in this job must not pass for this one.
    rm -rf "$own/proof" "$own/proof.tar.gz"
    proofrun -C "$DIRECTORY" "${command[@]}" --out "$own/proof" "${more[@]}" || code=$?
    if [[ -d $own/proof ]]; then
        proofrun -C "$DIRECTORY" publish "$own/proof" --to "$own/$file.tar.gz"
        upload "$own/$file.tar.gz" "$suffix"
    fi
    # A base that cannot be built is no fault of the change.
    if [[ $code == 3 && ${command[0]} == compare ]] && proofrun verify "$own/proof" >/dev/null 2>&1; then
        code=0
    fi
    return "$code"
}

show() {
    proofrun -C "$DIRECTORY" publish "$own/proof" --to github --name "$NAME"
}

"$1"
