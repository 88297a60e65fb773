//! Secrets of no known format, in the syntaxes that programs print.

use proofrun_scan::Gate;

use crate::samples::Random;
use crate::{findings, masked};

/// Texts in which any password may stand at `§`.
const WITH_PASSWORD: &[&str] = &[
    "DB_PASSWORD=§\n",
    "export PGPASSWORD='§'\n",
    "declare -x MYSQL_PWD=\"§\"",
    "password = §\n",
    "password                      = §\n",
    "  password: §\n",
    "spring.datasource.password=§\n",
    r#"{"user":"bob","password":"§","port":1}"#,
    r#"{"msg":"got {\"password\": \"§\"}"}"#,
    "{'passwd': '§'}",
    ":password => \"§\",",
    "[password] => §\n",
    "[\"password\"]=>\n  string(16) \"§\"",
    "Config { password: Some(\"§\") }",
    "password: Some(\n        \"§\",\n    ),",
    "Config(password=b'§')",
    "Password: (string) (len=16) \"§\"",
    "password: SecretStr('§')",
    "{User:bob Password:§ Port:1}",
    "Login[user=bob, password=§]",
    "+ tool --password § -v",
    "Command '['tool', '--password', '§']' returned",
    "execve(\"/bin/t\", [\"t\", \"--db-password\", \"§\"], 0x7ffc)",
    "java -Ddb.password=§ -jar a.jar",
    "+ docker login -u bob -p § r.example.org",
    "mysql -uroot -p§ app",
    "sshpass -p § ssh host",
    "redis-cli -h db -a § ping",
    "curl -s -u bob:§ https://example.com",
    "['curl', '--user', 'bob:§']",
    "openssl rsa -passin pass:§ -in a",
    "Server=db;Uid=sa;Pwd=§;Encrypt=yes",
    "host=db user=bob password=§ dbname=app",
    "postgres://app:§@db.example.org/app",
    "app:§@tcp(db:3306)/app",
    "db.example.org:5432:app:bob:§\n",
    "machine example.org login bob password §\n",
    "machine example.org\n  login bob\n  password §\n",
    "<server><password>§</password></server>",
    "<password type=\"plain\">\n  §\n</password>",
    "<password><![CDATA[§]]></password>",
    "<add key=\"DbPassword\" value=\"§\" />",
    "<key>Password</key>\n\t<string>§</string>",
    "<name>db.password</name>\n<value>§</value>",
    "- name: DB_PASSWORD\n  value: §\n",
    r#"{"name": "DB_PASSWORD", "value": "§"}"#,
    r#"{"db_password": {"sensitive": true, "type": "string", "value": "§"}}"#,
    "\"out\": {\n  \"sensitive\": true,\n  \"type\": \"string\",\n  \"value\": \"§\"\n}",
    "CREATE USER bob WITH PASSWORD '§';",
    "ALTER USER bob IDENTIFIED WITH mysql_native_password BY '§';",
    "INSERT INTO users (name, password, age) VALUES ('a,b', '§', 3);",
    "COPY public.users (id, password) FROM stdin;\n1\t§\n",
    " id | password\n----+---------\n  1 | §\n",
    "name,password,age\nbob,§,3\n",
    "│ password │ § │",
    "NAME   PASSWORD           AGE\nbob    §   3d\n",
    "Password:\n  §\n",
    "password: |\n  §\n",
    "Password for bob@example.org: §\n",
    "Your password is §\n",
    "requirepass §\n",
    r#"{"value":"§","type":"a","name":"DB_PASSWORD"}"#,
    "- value: §\n  name: DB_PASSWORD\n",
    "~ password = \"Xk29dLw0aaQ\" -> \"§\"",
    "[password:protected] => §\n",
    "[\"password\":\"Db\":private]=>\n  string(16) \"§\"",
    "s:8:\"password\";s:16:\"§\";",
    "[(b'password', b'§')]",
    "auth=('bob', '§')",
    "password: &shared §\n",
    "password: !!str §\n",
    "password: # prod\n  §\n",
    "password = \"\"\"\n§\"\"\"",
    "variable \"db_password\" {\n  default = \"§\"\n}",
    "ADMIN_PW=§",
    "psk=\"§\"",
    "A temporary password is generated for root@localhost: §\n",
    "SET PASSWORD FOR 'b'@'%' = '§';",
    "jdbc:oracle:thin:bob/§@db:1521/x",
    r#"1,"{""password"":""§""}""#,
    "Content-Disposition: form-data; name=\"password\"\r\n\r\n§\r\n",
    "<input type=\"password\" name=\"p\" value=\"§\">",
    "**Password:** §",
    "Password........: §",
    "+ gh secret set NAME --body §",
    "+ htpasswd -b users bob §\n",
    "+ echo §\n+ docker login --password-stdin",
    "passwords:\n  - Xk29dLw0aaQz\n  - §\n",
    "PASSWORD\n§\n",
    "setopt(hnd, CURLOPT_USERPWD, \"bob:§\");",
    "skopeo --creds bob:§ a",
    r#"{"db":{"value":"§","type":"string","sensitive":true}}"#,
    "1) \"requirepass\"\n2) \"§\"\n",
    "\x1b[34;1m\"password\"\x1b[0m: \x1b[0;32m\"§\"\x1b[0m",
];

/// Texts in which a long, random token stands at `§`.
const WITH_TOKEN: &[&str] = &[
    "users:\n- name: u\n  user:\n    token: §\n",
    r#"{"level":"info","token":"§"}"#,
    r#"{"secret":"§"}"#,
    r#"{"SessionToken":"§"}"#,
    "TOKEN=§",
    "SECRET_KEY_BASE=§",
    "API_TOKEN_CI=§",
    "+ tool --token §",
    "+ tool --api-key=§",
    "map[X-Api-Key:[§] Accept:[*/*]]",
    "http.Header{\"X-Auth\":[]string{\"§\"}}",
    "> Cookie: theme=dark; sid=§\r\n",
    "< Set-Cookie: id=§; Path=/; HttpOnly",
    "* Added cookie sid=\"§\" for domain example.org",
    "cookies={'sid': '§'}",
    "example.org\tFALSE\t/\tFALSE\t0\tsid\t§\n",
    "GET /v1?a=1&token=§&b=2",
    "Authorization: Token §",
    "authorization: §",
    "Authorization:[SSWS §]",
    "https://§@github.com/o/r.git",
    "https://§:x-oauth-basic@github.com/o/r.git",
    "token                §\n",
    "using token § for example.org",
    "API key: §",
    "apiKey: '§',",
    "TOKEN                                      TTL\n§   23h\n",
    "registry.token = \"§\"",
    "client.setAccessToken(\"§\")",
    "('X-Api-Key', '§')",
    "**Token**: `§`",
    "credentials: §",
    r#"{"tokens": ["Xk29dLw0aaQzPq7Zx2Vb", "§"]}"#,
    r#"{"api_keys": {"prod": "§"}}"#,
];

/// Texts that have a label, but no secret beside it.
const HARMLESS: &[&str] = &[
    "unexpected token: IDENTIFIER_LITERAL  Token { kind: StringLiteral, span: 10..24 }  token=0x7ffd5e8c1a40",
    "secret: registry-credentials-5d8f7c9b4  secretName: default-token-x7k2p",
    "token_id: {U}  secret_arn: arn:aws:secretsmanager:eu-west-1:1:secret:db-{a6}  key: {a32}  cache_key: {a32}  GPG_KEY={h40}  public_key: {b43}=",
    "password: Ag{b500}\npassword: ENC[AES256_GCM,data:{b20},iv:{b43}=]\npassword: $2b$12${a53}\ntoken: vault:v1:{b60}",
    "NextToken: {a60}\ncontinuation-token={a40}\nnext token {a40}",
    "PWD=/tmp/tmp.{a10}\nOLDPWD=/work\nTOKEN=/tmp/tmp.{a14}/token\nTOKEN_FILE={a20}\npassword_file: secrets/{a16}",
    "PASS: test_utf8_2x.sh\n--- PASS: TestParse2Args\npass: 12  bypass={a20}",
    "--password PASSWORD\n--token TOKEN   the token to use\n--password-stdin\n[--password[=name]]\n--password=<db_password1>",
    "password: 'must have at least 8 characters'",
    "password = os.environ[\"DB_PASSWORD2\"]\ntoken = self.get_access_token_v2()\npassword: Option<u128>\nPASSWORD= LANG=C.UTF8",
    "created secret {U}\ncommit {h40}\nAuthor: {a20}\n",
    "{h64}  secrets/token\n{h64}  password.txt\nsrc/token.rs: {h40}\n",
    "NAME    TOKEN\nbob     expired\n\n{h40}\n",
    "mysql -p database1name\nssh login -p 2222\ndocker run mysql -p3306:3306",
    "only pass -DLIBCXXABI_USE_LLVM_UNWINDER=YES\nadd the signing key {h40}\nconst LOCALBYPASS: _bindgen_ty_22\npassphrase: &#x3C;string>",
    "    pass\nelse:\n    fcntl.fcntl(p2cwrite, fcntl.F_SETPIPE_SZ)\n(vcl_pass|vcl_hash|vcl_hit|vcl_init)\nself.password = password2\npassword: argon2id\npassword: Option<&[u8]>,",
    "redis://:xxxxx@localhost\npassword = base64.b16encode(random_bytes[8:])\npassword: \"must not be left empty\"\npassword: billing-database-admin-login\n\"tokens\": 1200, \"keys\": [\"{a32}\"]",
    "Cookie: theme=dark; lang=en-GB\nthe cookie is: chocolate",
    "ssh://git@example.com/{a20}  https://example.com:8443/a/{a20}@b",
];

fn assert_all_masked(templates: &[&str], secrets: &[&str]) {
    let gate = Gate::default();
    let mut random = Random::new();
    let mut wrong = std::collections::BTreeSet::new();
    for template in templates {
        for shape in secrets.iter().flat_map(|shape| [shape; 3]) {
            let secret = random.fill(shape);
            let text = template.replace('§', &secret);
            let shown = masked(&gate, &text);
            let shows_a_part = secret.as_bytes().windows(4).any(|part| {
                shown.contains(str::from_utf8(part).unwrap()) && !template.contains(str::from_utf8(part).unwrap())
            });
            if findings(&gate, &text).is_empty() || shows_a_part {
                wrong.insert(format!("{text:?} gave {shown:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{} missed:\n{}", wrong.len(), Vec::from_iter(wrong).join("\n"));
}

#[test]
fn a_password_is_masked_whole_in_every_syntax() {
    assert_all_masked(WITH_PASSWORD, &["K7{a14}", "{h15}f"]);
}

#[test]
fn punctuation_is_part_of_a_password() {
    let templates = [
        "DB_PASSWORD=§\n",
        "password: §\n",
        "DB_PASSWORD='§'",
        r#"{"password":"§"}"#,
        "tool --password '§' -v",
        "postgres://app:§@db.example.org/app",
    ];
    assert_all_masked(
        &templates,
        &["aB3&{a12}7", "aB3xYz91,{a12}", "${a12}7", "/K7{a12}", "aB3/{a12}", "x7;{a6}#{a6}?Q", "K7{a6}(!{a6}*"],
    );
    assert_all_masked(&templates[..5], &["aB3xYz9<{a12}"]);
    assert_all_masked(&templates[1..5], &["K7{a8} {a8}"]);
}

#[test]
fn a_token_is_masked_whole_in_every_syntax() {
    assert_all_masked(WITH_TOKEN, &["{a24}", "{h40}", "K{w39}", "tok_live_{a24}"]);
    assert_all_masked(&WITH_TOKEN[..9], &["{U}", "K{b42}=", "{a600}"]);
}

#[test]
fn names_references_positions_and_ciphertext_are_no_secrets() {
    let gate = Gate::default();
    let mut random = Random::new();
    for template in HARMLESS.iter().flat_map(|template| [template; 10]) {
        let text = random.fill(template);
        assert_eq!(masked(&gate, &text), text);
    }
}

#[test]
fn a_passphrase_or_a_number_is_a_password_too() {
    let templates = [r#"{"password": "§"}"#, "--password '§'", "<password>§</password>", "db_password: §\n"];
    assert_all_masked(&templates, &["gravel-tulip-ostrich-mandate", "{d12}", "uckabrtppakgtskk"]);
    assert_all_masked(&templates[..3], &["gravel tulip ostrich mandate", "K7{a8} {a8}"]);
}

#[test]
fn a_column_of_a_database_labels_its_values() {
    let folder = tempfile::tempdir().unwrap();
    let mut random = Random::new();
    for (index, (table, row, is_secret)) in [
        ("users (id INTEGER PRIMARY KEY, size DECIMAL(4, 2), \"password\" TEXT)", "NULL, 1, '{a16}'", true),
        ("settings (key, value)", "'api_token', '{a24}'", true),
        ("users (id, token_id, password_hash)", "1, '{a24}', '{h64}'", false),
    ]
    .into_iter()
    .enumerate()
    {
        let file = folder.path().join(index.to_string());
        let name = table.split(' ').next().unwrap();
        let filler = format!(
            "WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 3000) INSERT INTO {name} SELECT {} FROM n",
            row.replace('{', "-")
        );
        let sql = format!("CREATE TABLE {table}; {filler}; INSERT INTO {name} VALUES ({})", random.fill(row));
        rusqlite::Connection::open(&file).unwrap().execute_batch(&sql).unwrap();
        assert_eq!(!findings(&Gate::default(), std::fs::read(file).unwrap()).is_empty(), is_secret, "{table}");
    }
}
