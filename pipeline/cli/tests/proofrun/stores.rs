//! `publish` to a real S3 server and a real registry. Other clients fetch what arrived.

use std::fs;
use std::process::Command;

use crate::support::{Bucket, Lane, Outcome, Project, Registry, is_installed, require, step};

fn proven(file: &str) -> Project {
    let project = Project::with(
        &Lane::native(),
        &format!("artifacts = ['*']\n{}", step(&format!("echo x | tee '{file}'"), "visual = 'a.png'")),
    );
    project.run(&[]).proves();
    project
}

fn to_bucket(project: &Project, bucket: &Bucket, path: &str, secret: &str) -> Outcome {
    let mut command = project.command(&["publish", ".proofrun/proof", "--to", &format!("s3://proofs/{path}")]);
    command
        .env("AWS_ENDPOINT_URL", &bucket.endpoint)
        .env("AWS_ACCESS_KEY_ID", &bucket.login[0])
        .env("AWS_SECRET_ACCESS_KEY", secret);
    project.finish(&mut command)
}

#[apply(run_once!)]
fn a_bucket_holds_a_whole_bundle_or_nothing_that_verifies() {
    require(is_installed("weed") && is_installed("curl"), "SeaweedFS and curl");
    let (bucket, project) = (Bucket::start(), proven("né 100% #1+?.txt"));
    let publish = |project: &Project, path: &str| to_bucket(project, &bucket, path, &bucket.login[1]);
    let verify = |path: &str| {
        bucket.download(path, &project.beside("fetched"));
        project.proofrun(&["verify", "../fetched"])
    };
    for _ in 0..2 {
        publish(&project, "first").exits(0);
        verify("first").exits(0);
    }
    let headers = String::from_utf8(bucket.curl("/first/index.html", &["--head"]).unwrap()).unwrap();
    assert!(headers.contains("text/html"), "{headers}");

    // SeaweedFS refuses a name of more than 255 bytes, as S3 does a key of more than 1,024.
    let too_long = proven("a");
    let deep = vec!["d".repeat(200); 6].join("/");
    too_long
        .scenario("case", &format!("artifacts = ['*']\n{}", step(&format!("mkdir -p {deep}; echo x >{deep}/f"), "")))
        .run(&[])
        .proves();
    publish(&too_long, "first").exits(3).says("cannot write to s3://proofs/first");
    verify("first").exits(1).says("proof-manifest.json: missing");
    publish(&proven("other"), "first").exits(0);
    verify("first").exits(0);

    let mut edited = bucket.curl("/first/summary.md", &[]).unwrap();
    edited[0] = b'!';
    bucket.curl("/first/summary.md", &["-X", "PUT", "--data-binary", str::from_utf8(&edited).unwrap()]).unwrap();
    publish(&project, "first").exits(2).says("summary.md in it was edited");

    publish(&project, "packed.tar.gz").exits(0);
    publish(&project, "packed.tar.gz").exits(0);
    fs::write(project.beside("fetched.tar.gz"), bucket.curl("/packed.tar.gz", &[]).unwrap()).unwrap();
    project.proofrun(&["verify", "../fetched.tar.gz"]).exits(0);

    for (key, path) in [("/taken/notes", "taken"), ("/taken.tar.gz", "taken.tar.gz")] {
        bucket.curl(key, &["-X", "PUT", "--data", "mine"]).unwrap();
        publish(&project, path).exits(2).says("will not replace");
        assert_eq!(bucket.curl(key, &[]).unwrap(), b"mine");
    }
    to_bucket(&project, &bucket, "never", "wrong").exits(3).says("SignatureDoesNotMatch");
    project
        .proofrun(&["publish", ".proofrun/proof", "--to", "s3://proofs/never"])
        .exits(3)
        .says("set AWS_ACCESS_KEY_ID");
    project.write(".proofrun/proof/summary.md", "proven");
    publish(&project, "never").exits(1).says("changed since it was sealed");
    assert_eq!(bucket.keys("never"), [""; 0]);
}

#[apply(run_once!)]
fn a_registry_holds_the_packed_bundle_and_keeps_its_images() {
    require(
        ["docker-registry", "skopeo", "htpasswd"].into_iter().all(is_installed),
        "docker-registry, skopeo and htpasswd",
    );
    let (registry, project) = (Registry::start(true), proven("a"));
    let (login, reference) = (registry.login.clone().unwrap(), format!("{}/proofs:v1", registry.address));
    let publish = |reference: &str| {
        let mut command = project.command(&["publish", ".proofrun/proof", "--to", &format!("oci://{reference}")]);
        project.finish(command.env("DOCKER_CONFIG", project.beside("docker")))
    };
    publish(&reference).exits(3).says("docker login");
    let auth = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, &login);
    project.write(
        "../docker/config.json",
        serde_json::json!({ "auths": { &registry.address: { "auth": auth } } }).to_string(),
    );

    let fetch = || {
        let mut skopeo = Command::new("skopeo");
        skopeo.args([
            "--insecure-policy",
            "copy",
            "--src-tls-verify=false",
            &format!("--src-creds={login}"),
            &format!("docker://{reference}"),
        ]);
        let output = skopeo.arg(format!("oci:{}", project.beside("layout").display())).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_str::<serde_json::Value>(&project.read("../layout/index.json")).unwrap()["manifests"][0]["digest"].clone()
    };
    let blob = |digest: &serde_json::Value| format!("../layout/blobs/{}", digest.as_str().unwrap().replace(':', "/"));
    publish(&reference).exits(0);
    let first = fetch();
    publish(&reference).exits(0);
    assert_eq!(fetch(), first);
    let mut manifest: serde_json::Value = serde_json::from_str(&project.read(&blob(&first))).unwrap();
    project.proofrun(&["verify", &blob(&manifest["layers"][0]["digest"])]).exits(0);

    manifest["artifactType"] = "application/x-other".into();
    let (user, password) = login.split_once(':').unwrap();
    let request = crate::support::http()
        .put(format!("http://{}/v2/proofs/manifests/taken", registry.address))
        .basic_auth(user, Some(password));
    request
        .header("content-type", manifest["mediaType"].as_str().unwrap())
        .body(manifest.to_string())
        .send()
        .unwrap()
        .error_for_status()
        .unwrap();
    publish(&reference.replace(":v1", ":taken")).exits(2).says("will not replace");
    publish("proofs:v1").exits(2).says("oci://REGISTRY/REPOSITORY:TAG");
}
