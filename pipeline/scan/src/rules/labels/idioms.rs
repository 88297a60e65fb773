//! Secrets that no name labels, but whose place in a command, a cookie or a file says what they are.

use std::ops::Range;

use super::extent::secret_at;
use super::fields;
use super::text::{Found, has_assignment, past, rest_of_line};
use crate::rule_names::{ASSIGNED_SECRET, PASSWORD, URL_PASSWORD};
use crate::rules::judge::{self, Bar};

const LONGEST_LINE: usize = 400;

/// How an option holds a password.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// `-p PASSWORD` or `-pPASSWORD`.
    Plain,
    /// Only `-pPASSWORD`.
    Attached,
    /// `-u USER:PASSWORD`, with this separator.
    Login(u8),
}

/// A word of a command line, and the options that take a password after it.
const COMMANDS: [(&str, &[&str], Form); 18] = [
    ("login", &["-p"], Form::Plain),
    ("sshpass", &["-p"], Form::Plain),
    ("mongo", &["-p"], Form::Plain),
    ("twine", &["-p"], Form::Plain),
    ("secret set ", &["--body", "-b"], Form::Plain),
    ("mysql", &["-p"], Form::Attached),
    ("mariadb", &["-p"], Form::Attached),
    ("redis-cli", &["-a"], Form::Plain),
    ("valkey-cli", &["-a"], Form::Plain),
    ("ldap", &["-w"], Form::Plain),
    ("sqlcmd", &["-P"], Form::Plain),
    ("ipmitool", &["-P"], Form::Plain),
    ("mosquitto", &["-P"], Form::Plain),
    ("zip ", &["-P"], Form::Plain),
    ("openssl", &["-k"], Form::Plain),
    ("ssh-keygen", &["-N", "-P"], Form::Plain),
    ("curl", &["-u", "-U", "--user", "--proxy-user"], Form::Login(b':')),
    ("smbclient", &["-U", "--user"], Form::Login(b'%')),
];

/// The words of [`COMMANDS`] alone, to be sought as keywords.
pub(super) const PROGRAMS: [&str; COMMANDS.len()] = {
    let mut programs = [""; COMMANDS.len()];
    let mut index = 0;
    while index < programs.len() {
        programs[index] = COMMANDS[index].0;
        index += 1;
    }
    programs
};

/// Finds a password among a command's options. The arguments may be parted by spaces, or be the items of a list.
pub(super) fn command(bytes: &[u8], program: Range<usize>, found: &mut Found) {
    let Some((_, options, form)) = COMMANDS.iter().find(|(name, ..)| name.as_bytes() == &bytes[program.clone()]) else {
        return;
    };
    let line = rest_of_line(bytes, program.end - 1, LONGEST_LINE);
    for at in memchr::memchr_iter(b'-', line).filter(|at| *at > 0 && b" '\"".contains(&line[at - 1])) {
        let Some(option) = options.iter().find(|option| line[at..].starts_with(option.as_bytes())) else { continue };
        let end = program.end - 1 + at + option.len();
        let closed = past(bytes, end, b"\\\"'");
        let start = match bytes.get(closed) {
            Some(b' ' | b',') if *form == Form::Attached => continue,
            Some(b' ' | b',' | b'=') => past(bytes, closed, b" ,="),
            _ => end,
        };
        let value = match form {
            Form::Login(separator) => {
                let mut user = rest_of_line(bytes, start, 80).iter().take_while(|byte| **byte != b' ');
                user.position(|byte| byte == separator).and_then(|at| secret_at(bytes, start + at + 1, Bar::Password))
            }
            _ => secret_at(bytes, start, Bar::Password),
        };
        found.extend(value.map(|value| (PASSWORD, value)));
    }
}

/// Finds cookies with random values. Any of those may be a login, whatever its name.
pub(super) fn cookies(bytes: &[u8], word: Range<usize>, found: &mut Found) {
    let from = past(bytes, word.end, b"sS");
    if !bytes.get(from).is_some_and(|byte| b":= \"'\\".contains(byte)) {
        return;
    }
    let mut at = from;
    while at < from + 8 * LONGEST_LINE {
        // Only a cookie's name, and the punctuation around it, may come before the next value.
        let line = rest_of_line(bytes, at, 80);
        let Some(operator) = memchr::memchr2(b'=', b':', line) else { return };
        let name = &line[..operator];
        if at > from && name.ends_with(&bytes[word.clone()])
            || name.trim_ascii().iter().filter(|byte| **byte == b' ').count() > 1
            || name.contains(&b'}')
            || at > from && name.contains(&b',') && !name.contains(&b'\'')
        {
            return;
        }
        let start = past(bytes, at + operator + 1, b" \\\"'[{");
        let is_in_value = |byte: &&u8| **byte > b' ' && !b";\"'\\,]}".contains(byte);
        let value = &bytes[start..start + bytes[start..].iter().take(4096).take_while(is_in_value).count()];
        // After `Cookie:` comes a name first.
        let is_pair = at == from && has_assignment(value) && name.len() <= 2;
        let is_for_statistics = name.trim_ascii().starts_with(b"_g") || name.starts_with(b"; _g");
        if !is_pair && !is_for_statistics && judge::meets(value, Bar::Token) {
            found.push((ASSIGNED_SECRET, start..start + value.len()));
        }
        at = if is_pair { start } else { start + value.len() };
    }
}

/// Finds a cookie in the file in which curl and wget save them. A line there has seven fields, of which the fourth is
/// true or false.
pub(super) fn cookie_jar(bytes: &[u8], flag: Range<usize>, found: &mut Found) {
    let line = rest_of_line(bytes, flag.end, 4096).trim_ascii_end();
    let mut fields = line.split(|byte| *byte == b'\t');
    if let (Some(expiry), Some(_name), Some(value), None) = (fields.next(), fields.next(), fields.next(), fields.next())
        && expiry.iter().all(u8::is_ascii_digit)
        && bytes[flag.start + 1].is_ascii_uppercase()
        && judge::meets(value, Bar::Token)
    {
        found.push((ASSIGNED_SECRET, flag.end + line.len() - value.len()..flag.end + line.len()));
    }
}

/// Finds the value of a record that Terraform's `"sensitive": true` or AWS's `SecureString` marks, whatever the record
/// is called.
pub(super) fn marked_as_sensitive(bytes: &[u8], mark: Range<usize>, found: &mut Found) {
    let after = past(bytes, mark.end, b"\\\": ");
    let from = if bytes[after..].starts_with(b"true") {
        after + "true".len()
    } else if bytes[mark.end - 1] == b'g' {
        mark.end
    } else {
        return;
    };
    // In Terraform's state, the value comes first.
    let value = fields::after(bytes, from, Bar::Password).or_else(|| fields::before(bytes, mark.start, Bar::Password));
    found.extend(value.map(|value| (ASSIGNED_SECRET, value)));
}

/// Finds the password in SQL's `IDENTIFIED BY 'PASSWORD'`, which may have a plug-in's name between the two words.
pub(super) fn identified_by(bytes: &[u8], word: Range<usize>, found: &mut Found) {
    let line = rest_of_line(bytes, word.end - 1, 60);
    let Some(by) = line.windows(4).position(|word| word.eq_ignore_ascii_case(b" by ")) else { return };
    let start = word.end - 1 + by + 4;
    let is_sql = bytes[word.start] == b'I' || bytes.get(start) == Some(&b'\'');
    if is_sql {
        found.extend(secret_at(bytes, start, Bar::Password).map(|value| (PASSWORD, value)));
    }
}

/// Finds the password in a line `HOST:5432:DATABASE:USER:PASSWORD`.
pub(super) fn pgpass(bytes: &[u8], port: Range<usize>, found: &mut Found) {
    let line = rest_of_line(bytes, port.end, LONGEST_LINE);
    if let Some(colon) = memchr::memchr_iter(b':', line).nth(1)
        && !line[..colon].contains(&b' ')
    {
        found.extend(secret_at(bytes, port.end + colon + 1, Bar::Password).map(|value| (PASSWORD, value)));
    }
}

/// Finds the password in `USER:PASSWORD@tcp(HOST)/DATABASE`, which Go's drivers take.
pub(super) fn go_data_source(bytes: &[u8], network: Range<usize>, found: &mut Found) {
    let length = bytes[..network.start]
        .iter()
        .rev()
        .take(200)
        .take_while(|byte| **byte > b' ' && !b"\"'".contains(byte))
        .count();
    let login = &bytes[network.start - length..network.start];
    let from = memchr::memmem::find(login, b"://").map_or(0, |scheme| scheme + 3);
    if let Some(colon) = memchr::memchr(b':', &login[from..])
        && judge::meets(&login[from + colon + 1..], Bar::Password)
    {
        found.push((URL_PASSWORD, network.start - length + from + colon + 1..network.start));
    }
}

/// Finds the password in `USER/PASSWORD@HOST`, which Oracle's driver takes.
pub(super) fn oracle_data_source(bytes: &[u8], scheme: Range<usize>, found: &mut Found) {
    let line = rest_of_line(bytes, scheme.end, 200);
    let login = line.split(|byte| matches!(byte, b'@' | b' ')).next().unwrap_or_default();
    if let Some(slash) = memchr::memchr(b'/', login)
        && judge::meets(&login[slash + 1..], Bar::Password)
    {
        found.push((URL_PASSWORD, scheme.end + slash + 1..scheme.end + login.len()));
    }
}

/// Finds the password of `htpasswd -b`, which is its last argument.
pub(super) fn htpasswd(bytes: &[u8], program: Range<usize>, found: &mut Found) {
    let line = rest_of_line(bytes, program.end, LONGEST_LINE).trim_ascii_end();
    let has_password = line.split(|byte| *byte == b' ').any(|word| word.starts_with(b"-") && word.contains(&b'b'));
    if let Some(space) = memchr::memrchr(b' ', line)
        && has_password
    {
        found.extend(secret_at(bytes, program.end + space + 1, Bar::Password).map(|value| (PASSWORD, value)));
    }
}

/// Finds the password in the trace of `echo PASSWORD | tool --password-stdin`, which has the two commands on two lines,
/// in either order.
pub(super) fn echoed(bytes: &[u8], option: Range<usize>, found: &mut Found) {
    if !bytes[..option.start].ends_with(b"--password") {
        return;
    }
    let start = option.start.saturating_sub(LONGEST_LINE);
    let near = &bytes[start..bytes.len().min(option.end + 100)];
    let echoed = memchr::memmem::find_iter(near, b"echo ")
        .filter_map(|at| secret_at(bytes, start + at + "echo ".len(), Bar::Random));
    found.extend(echoed.map(|value| (PASSWORD, value)));
}
