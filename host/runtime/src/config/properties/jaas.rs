//! `sasl.jaas.config`. It holds a password, so no error here repeats any of it.

use super::IAM_METHOD;
use super::java::NO_KERBEROS;

const FORM: &str = r#"expected a login such as `...PlainLoginModule required username="NAME" password="SECRET";`"#;

/// The options of AWS's library for MSK, and the properties that they become.
const IAM_OPTIONS: [(&str, &str); 8] = [
    ("awsProfileName", "sasl.aws.profile"),
    ("awsRoleArn", "sasl.aws.role.arn"),
    ("awsRoleSessionName", "sasl.aws.role.session.name"),
    ("awsRoleExternalId", "sasl.aws.role.external.id"),
    ("awsRoleAccessKeyId", "sasl.aws.access.key.id"),
    ("awsRoleSecretAccessKey", "sasl.aws.secret.access.key"),
    ("awsRoleSessionToken", "sasl.aws.session.token"),
    ("awsStsRegion", "sasl.aws.sts.region"),
];

/// These change nothing: Spout logs no credentials, tries for as long as it runs, and never falls back on others.
const IDLE_IAM_OPTIONS: [&str; 4] = ["awsDebugCreds", "awsMaxRetries", "awsMaxBackOffTimeMs", "awsAddDefaultProviders"];

/// The properties that say the same.
pub(super) fn translate(config: &str) -> Result<Vec<(String, String)>, String> {
    let (module, rest) = config.split_once(char::is_whitespace).ok_or(FORM)?;
    let rest = rest.trim_start();
    let (flag, rest) =
        rest.split_at(rest.find(|character: char| !character.is_ascii_alphabetic()).unwrap_or(rest.len()));
    if !["required", "requisite", "sufficient", "optional"].contains(&flag.to_lowercase().as_str()) {
        return Err(FORM.into());
    }
    let options = options(rest).ok_or(FORM)?;
    match module.rsplit('.').next() {
        Some("PlainLoginModule" | "ScramLoginModule") => password_login(options),
        Some("IAMLoginModule") => iam_login(options),
        Some("OAuthBearerLoginModule") if options.iter().any(|(name, _)| name.starts_with("aws")) => iam_login(options),
        Some("OAuthBearerLoginModule") => oauth_login(options),
        Some("Krb5LoginModule") => Err(NO_KERBEROS.into()),
        _ => Err("only the modules for PLAIN, SCRAM, OAUTHBEARER and MSK's IAM have an equivalent".into()),
    }
}

fn password_login(options: Vec<(&str, String)>) -> Result<Vec<(String, String)>, String> {
    if options.iter().any(|(name, value)| *name == "tokenauth" && value == "true") {
        return Err("delegation tokens are not supported; log in as a SCRAM user".into());
    }
    let option = |wanted: &str| {
        let found = options.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        found.map(|(_, value)| (format!("sasl.{wanted}"), value.clone())).ok_or(format!("it has no {wanted}; {FORM}"))
    };
    Ok(vec![option("username")?, option("password")?])
}

fn oauth_login(options: Vec<(&str, String)>) -> Result<Vec<(String, String)>, String> {
    let mut properties = Vec::new();
    let mut extensions = Vec::new();
    for (name, value) in options {
        match (name, name.strip_prefix("extension_")) {
            ("clientId", _) => properties.push(("sasl.oauthbearer.client.id".into(), value)),
            ("clientSecret", _) => properties.push(("sasl.oauthbearer.client.secret".into(), value)),
            ("scope", _) => properties.push(("sasl.oauthbearer.scope".into(), value)),
            (_, Some(extension)) => extensions.push(format!("{extension}={value}")),
            _ => return Err("only clientId, clientSecret, scope and extension_NAME have an equivalent".into()),
        }
    }
    if !extensions.is_empty() {
        properties.push(("sasl.oauthbearer.extensions".into(), extensions.join(",")));
    }
    Ok(properties)
}

fn iam_login(options: Vec<(&str, String)>) -> Result<Vec<(String, String)>, String> {
    let mut properties = vec![("sasl.oauthbearer.method".into(), IAM_METHOD.into())];
    for (name, value) in options.into_iter().filter(|(_, value)| !value.is_empty()) {
        let is = |known: &str| name.eq_ignore_ascii_case(known);
        if let Some((_, property)) = IAM_OPTIONS.iter().find(|(option, _)| is(option)) {
            properties.push(((*property).into(), value));
        } else if is("awsShouldUseFips") && value.eq_ignore_ascii_case("true") {
            return Err("take out awsShouldUseFips, and set AWS_ENDPOINT_URL_STS to the FIPS address of STS".into());
        } else if is("awsMskRegionProvider") {
            return Err("take out awsMskRegionProvider, and set `sasl.aws.region`".into());
        } else if !is("awsShouldUseFips") && !IDLE_IAM_OPTIONS.into_iter().any(is) {
            return Err(format!("only {} have an equivalent", IAM_OPTIONS.map(|(option, _)| option).join(", ")));
        }
    }
    Ok(properties)
}

/// Reads `name=value` pairs up to the final semicolon, which may be missing.
fn options(mut rest: &str) -> Option<Vec<(&str, String)>> {
    let mut options = Vec::new();
    while !matches!(rest.trim(), "" | ";") {
        let (name, after) = rest.split_once('=')?;
        let name = Some(name.trim()).filter(|name| !name.contains([' ', ';', '"', '\'']))?;
        let (value, after) = value(after.trim_start())?;
        options.push((name, value));
        rest = after;
    }
    Some(options)
}

/// Reads a bare word, or a string in either kind of quotes, and returns what follows it.
fn value(text: &str) -> Option<(String, &str)> {
    let mut characters = text.chars();
    let quote = characters.next()?;
    if !matches!(quote, '"' | '\'') {
        let (word, rest) = text.split_at(text.find([' ', '\t', '\n', ';']).unwrap_or(text.len()));
        // Curly quotes from a web page would otherwise become part of the password.
        return word.is_ascii().then(|| (word.into(), rest));
    }
    let mut value = String::new();
    loop {
        match characters.next()? {
            '\\' => value.push(characters.next()?),
            character if character == quote => return Some((value, characters.as_str())),
            character => value.push(character),
        }
    }
}
