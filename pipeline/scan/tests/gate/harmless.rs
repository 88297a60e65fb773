//! What ordinary programs print must pass.

use proofrun_scan::Gate;

use crate::carriers::{ARCHIVES, Carrier, ENCODINGS, FOR_TEXT};
use crate::findings;
use crate::samples::Random;

const HARMLESS: [&str; 45] = [
    "docker://alpine:3.19@sha256:{h64}",
    "\"@inquirer/password\": \"^4.0.10-beta.1\"  passwd: 1:4.13+dfsg1-1  password: 2027-01-02T10:00:00Z",
    "pub const ERROR_WRONG_PASSWORD: WIN32_ERROR = 1323;  \"EndpointAuthorization\": \"{h16}\"",
    "h1:{a18}LTAI{a21}=\na.rst,sha256={a6}hf_{L34},1140  _xsltCompilerNodeInfo_{a40}",
    "cvs://:pserver:anoncvs@sources.example.com:/cvs  https://a.example:123,b:bar@c.example/  GET /home/index.html",
    "commit {h40}\nsha256:{h64}  {h32}  {U}",
    "checksum = \"{h64}\"\n\"integrity\": \"sha512-{b86}==\"\nh1:{b43}=",
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{b43} deploy\nSHA256:{b43}",
    "-----BEGIN CERTIFICATE-----\n{b64}\n{b64}\n{b64}\n-----END CERTIFICATE-----",
    "-----BEGIN {p}KEY-----\n...\n-----END {p}KEY-----\n{b64}",
    "error: expected a line that starts with -----BEGIN {p}KEY-----",
    "Token: gho_************************************",
    "export GITHUB_TOKEN=ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx",
    "PASSWORD=********  PASSWORD=[MASKED]  PASSWORD=<password>  PASSWORD=",
    "API_TOKEN=${API_TOKEN}  TOKEN=$TOKEN  API_KEY=${{ secrets.API_KEY }}  PASSWORD=%PASSWORD%",
    "  --password=PASSWORD   the password to use\n  --token=TOKEN\n  -p, --password <PASSWORD>",
    "Authorization: Bearer <token>\nAuthorization: Bearer YOUR_ACCESS_TOKEN_GOES_HERE",
    "Bearer authentication-is-described-elsewhere. Basic configuration follows.",
    "postgres://USER:PASSWORD@HOST:5432/DB  https://user:pass@example.com  redis://:${PASS}@cache",
    "https://example.com:8443/@scope/package  mailto:a@example.com  ssh://git@example.com:22/a",
    "http://localhost:3000  http://127.0.0.1:8080  [::1]:80  0.0.0.0:443  http://proofrun:80",
    "http://host.docker.internal:8080  https://192.0.2.7/  https://8.8.8.8:53",
    "version 10.2.1.4  10.0.0.0/8  Chrome/110.0.5481.77:12  at 10.15:30",
    "/work/src/a.rs  /home/user/.cache  /tmp/x/home/someone-else  /opt/subject/bin  /work/Users/list.ts",
    "https://example.com/home/index  $HOME/home/notes  ~/home/notes  ./home/page.tsx",
    "/home/$USER/bin  /home/<name>/  /Users/Shared  /home/runner/work  /home/*/",
    "at jdk.internal.reflect.Method(Native.java:62)  settings.local:12  config.local.json:120",
    "password = getpass()\nself.password = password\npassword: String\npassword = args.password2",
    "\"next_page_token\": \"{a40}\", \"csrf\": \"{h32}\", \"token_type\": \"Bearer\"",
    "password: required  Password: ********  password=None  passwd: files",
    "MAX_TOKEN=4096  CI_JOB_TOKEN=[MASKED]  ID_TOKEN_FILE=/var/run/token  SECRET_KEY=not-set",
    "ASIAPACIFICREGIONALOFFICES  AKIAIOSFODNN7EXAMPLE",
    "task-{h32}  disk-{h32}  cache-key-{h32}  risk-{a48}",
    "npm_config_user_agent=npm/10  npm_package_version=1.0.0",
    "pk_live_{a24}  age1{l58}  phc_{a43}",
    "data:image/png;base64,iVBORw0KGgo{b400}==",
    "{b2000}",
    "{w2000}",
    "{a2000}",
    "{u2000}",
    "00:1a:2b:3c:4d:5e:6f:70:81:92:a3:b4:c5:d6:e7:f8",
    "x^2 + y^2 = z^2",
    "100% done, 5%d left, a &amp; b <c>, C:\\temp\\new",
    "[REDACTED github-token] PASSWORD=[REDACTED password] https://a:[REDACTED url-password]@b.example",
    "PACK the files; PK is short for primary key",
];

#[test]
fn ordinary_output_has_no_finding_in_any_carrier() {
    let gate = Gate::default();
    let mut random = Random::new();
    let mut wrong = Vec::new();
    // A dump's column of characters cuts words, and part of a harmless name need not be harmless.
    let is_whole = |(name, _): &&Carrier| *name != "hex-dump";
    for template in HARMLESS {
        let text = random.fill(template).into_bytes();
        let carried = FOR_TEXT[4..]
            .iter()
            .chain(&ENCODINGS)
            .chain(&ARCHIVES)
            .filter(is_whole)
            .map(|(name, wrap)| (*name, wrap(&text, &mut random)));
        for (name, bytes) in [("plain", text.clone())].into_iter().chain(carried) {
            wrong.extend(
                findings(&gate, bytes).first().map(|finding| format!("{} in {name}: {template}", finding.rule)),
            );
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn random_data_has_no_finding() {
    let gate = Gate::default();
    let mut random = Random::new();
    let noise = random.bytes(2 << 20);
    for bytes in [
        noise.clone(),
        ENCODINGS[3].1(&noise, &mut random),
        ENCODINGS[2].1(&noise, &mut random),
        ENCODINGS[4].1(&noise, &mut random),
    ] {
        assert_eq!(findings(&gate, bytes), []);
    }
}
