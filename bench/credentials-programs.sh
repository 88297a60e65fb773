#!/usr/bin/env bash
# The programs of credentials.sh. Each case gets a new token in $T and a new password in $P, and may use the server at $U.
# shellcheck disable=SC2016 # The cases are expanded by the shell that runs them.
set -uo pipefail
ip link set lo up
mkdir -p "$OUT/www/cgi-bin"
printf '#!/bin/sh\nprintf "Set-Cookie: sid=%%s; Path=/\\r\\n\\r\\n" "$(cat ../cookie)"\n' >"$OUT/www/cgi-bin/login"
chmod +x "$OUT/www/cgi-bin/login"
busybox httpd -f -p 127.0.0.1:8080 -h "$OUT/www" &
trap 'kill %1' EXIT

random() { head -c 400 /dev/urandom | tr -dc A-Za-z0-9 | head -c "$1"; }

# try PROGRAM NAME SCRIPT
try() {
    command -v "$1" >/dev/null || { echo "not installed: $1"; return; }
    local name=$1--$2 token password home
    token=$(random 32) password=$(random 14) home=$(mktemp -d -p "$OUT/home")
    # Also the login as it is sent.
    printf '%s\n' "$token" "$password" "$(printf 'bob:%s' "$password" | base64 | tr -d =)" >"$OUT/credentials/$name"
    echo "$token" >"$OUT/www/cookie"
    mkdir "$OUT/project/fixtures/$name"
    (cd "$home" && env -i PATH="$PATH" HOME="$home" RUSTUP_HOME="${RUSTUP_HOME:-$HOME/.rustup}" T="$token" P="$password" U=http://127.0.0.1:8080 \
        timeout 30 bash -c "$3" </dev/null >"$OUT/project/fixtures/$name/output" 2>&1)
}

try curl login 'curl -sv -u "bob:$P" $U/'
try curl header 'curl -sv -H "X-Api-Key: $T" $U/'
try curl cookie 'curl -sv -c - $U/cgi-bin/login'
try curl trace 'curl -s --trace-ascii - -d "user=bob&password=$P" $U/'
try curl libcurl 'curl -s -u "bob:$P" --libcurl - $U/'
try wget debug 'wget -d -O- --header "Authorization: token $T" $U/'
try wget cookie 'wget -S -O- $U/cgi-bin/login'
try git remote 'git init -q; git remote add origin "https://$T@example.com/a.git"; git remote -v'
try git trace 'GIT_TRACE=1 git ls-remote "http://bob:$P@127.0.0.1:8080/a.git"'
try git credential 'echo "https://bob:$P@example.com" >.git-credentials; echo url=https://example.com | git -c credential.helper=store credential fill'
try git config 'git config --global github.token "$T"; git config --global sendemail.smtpPass "$P"; git config --list'
try pip config 'pip config set global.index-url "http://bob:$P@127.0.0.1:8080/simple" >/dev/null; pip config list; pip config debug'
try twine trace 'set -x; twine upload --non-interactive -u bob -p "$P" --repository-url $U missing.whl'
try npm config 'npm config set "//127.0.0.1:8080/:_authToken" "$T" --no-update-notifier; cat .npmrc'
try npm environment 'echo "{}" >package.json; NODE_AUTH_TOKEN=$T env -u P -u T npm run env --no-update-notifier'
try cargo login 'mkdir .cargo; printf "[registry]\ntoken = \"%s\" x\n" "$T" >.cargo/config.toml; cargo search --offline a'
try docker compose 'printf "services:\n  db:\n    image: db\n    environment:\n      - POSTGRES_PASSWORD=%s\n      - API_TOKEN=%s\n" "$P" "$T" >compose.yaml; docker compose config || docker-compose config'
try podman login 'set -x; podman login --authfile auth.json --tls-verify=false -u bob -p "$P" 127.0.0.1:8080'
try skopeo trace 'set -x; skopeo inspect --tls-verify=false --retry-times 0 --creds "bob:$P" docker://127.0.0.1:8080/a'
try kubectl config 'kubectl config set-credentials a --token "$T"; kubectl config set-credentials b --username bob --password "$P"; kubectl config view --raw'
try kubectl json 'kubectl config set-credentials a --token "$T"; kubectl config view --raw -o json'
try kubectl manifest 'kubectl create configmap a --from-literal "DB_PASSWORD=$P" --from-literal "api-token=$T" --dry-run=client -o yaml'
try helm template 'helm create a >/dev/null; printf "kind: ConfigMap\ndata: {{ toJson .Values.db }}\n" >a/templates/db.yaml; helm template a --set "db.password=$P,db.apiKey=$T" -s templates/db.yaml'
try tofu output 'printf "output \"db\" {\n value = \"%s\"\n sensitive = true\n}\n" "$P" >main.tf; tofu apply -auto-approve >/dev/null; tofu output -json'
try tofu state 'printf "output \"db\" {\n value = \"%s\"\n sensitive = true\n}\n" "$P" >main.tf; tofu apply -auto-approve >/dev/null; tofu state pull'
try aws debug 'AWS_EC2_METADATA_DISABLED=true AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=b AWS_SESSION_TOKEN=$T aws --debug --region a --endpoint-url $U s3 ls'
try aws parameters 'AWS_EC2_METADATA_DISABLED=true AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=b aws --debug --region a --endpoint-url $U iam create-login-profile --user-name bob --password "$P"'
try gh debug 'GH_NO_UPDATE_NOTIFIER=1 gh config set -h example.com oauth_token "$T"; cat .config/gh/hosts.yml'
try rclone dump 'rclone config create a s3 secret_access_key "$T" >/dev/null; rclone config dump; rclone config show'
try rclone verbose 'rclone -vv --retries 1 --low-level-retries 1 --dump auth lsd :webdav: --webdav-url $U --webdav-bearer-token "$T"'
try psql error 'psql "postgres://bob:$P@[127.0.0.1/app"'
try psql trace 'set -x; PGPASSWORD=$P psql -h 127.0.0.1 -U bob'
try mariadb defaults 'printf "[client]\npassword=%s\n" "$P" >.my.cnf; mariadb --help | grep -i "^password"; my_print_defaults client; set -x; mariadb -h 127.0.0.1 "-p$P"'
try redis-cli config 'timeout 2 redis-server --requirepass "$P" --save "" >/dev/null & sleep 0.5; REDISCLI_AUTH=$P redis-cli --no-raw config get requirepass'
try sqlite3 table 'sqlite3 -box :memory: "select '"'bob' as name, '"'$P'"' as password"'"'
try sqlite3 insert 'sqlite3 -header -cmd ".mode insert users" :memory: "select '"'bob' as name, '"'$T'"' as api_token"'"'
try http verbose 'echo "{\"disable_update_warnings\": true}" >config.json; HTTPIE_CONFIG_DIR=. http --offline --ignore-stdin --pretty all $U "Cookie:sid=$T" "password=$P"'
try python3 subprocess 'python3 -c "import os, subprocess; subprocess.run([\"false\", \"--password\", os.environ[\"P\"]], check=True)"'
try python3 http 'python3 -c "import http.client as h, os; c = h.HTTPConnection(\"127.0.0.1\", 8080); c.set_debuglevel(1); c.request(\"GET\", \"/\", headers={\"X-Auth-Token\": os.environ[\"T\"]})"'
try node inspect 'node -e "console.log({ user: \"bob\", password: process.env.P }, new Headers({ cookie: \"sid=\" + process.env.T }))"'
try ruby inspect 'ruby -e "p Struct.new(:user, :password).new(:bob, ENV[%q(P)]), { api_key: ENV[%q(T)] }"'
try php dump 'php -r "var_dump([\"password\" => getenv(\"P\")]); print_r([\"token\" => getenv(\"T\")]);"'
try perl dump 'perl -MData::Dumper -e "print Dumper({ password => \$ENV{P}, token => \$ENV{T} })"'
try java settings 'java "-Djavax.net.ssl.keyStorePassword=$P" -XshowSettings:properties -version'
try mvn debug 'echo "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId><version>1</version></project>" >pom.xml; set -x; mvn --offline -X "-Dsonar.token=$T" validate'
try go environment 'GOTOOLCHAIN=local GOPROXY="https://bob:$P@example.com" go env'
try make database 'make -pn -f /dev/null "DEPLOY_TOKEN=$T" | grep DEPLOY'
try bash variables 'export API_KEY=$T; declare -A db=([password]=$P); declare -p API_KEY db'
try jq environment 'env -i "SLACK_SIGNING_SECRET=$T" "$(command -v jq)" -Cn env'
try strace arguments 'env -i PATH="$PATH" strace -s 99 -e execve true --token "$T"'
try openssl trace 'set -x; openssl genpkey -algorithm ed25519 -aes256 -pass "pass:$P" -out key'
try ssh-keygen trace 'set -x; ssh-keygen -q -t ed25519 -N "$P" -f key'
try micromamba config 'set -x; micromamba auth login example.com --token "$T"'
