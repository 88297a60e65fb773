//! The sample projects in `fixtures/`.

use std::fs;
use std::path::Path;

use crate::support::{Lane, Project, files_in, is_installed};

/// A copy of the samples in a repository of its own, so that the checkout's state does not matter.
pub fn copy_of_samples(lane: &Lane) -> Project {
    let (project, root) = (Project::new(lane), Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."));
    for file in ["fixtures", "images"].iter().flat_map(|folder| files_in(&root.join(folder))) {
        let path = file.strip_prefix(&root).unwrap().to_str().unwrap();
        if !path.contains("/.proofrun/") && !path.contains("/target/") {
            project.write(path, "");
            fs::copy(&file, project.path(path)).unwrap();
        }
    }
    project.commit();
    project
}

#[test]
fn the_quick_start_is_proven_and_fails_when_its_program_is_broken() {
    let project = copy_of_samples(&Lane::native());
    let run = || project.run(&["-C", "fixtures/quickstart", "--out", ".proofrun/proof"]);
    assert_eq!(run().proves().manifest()["counts"]["pass"], 11);
    project.proofrun(&["verify", ".proofrun/proof", "--commit", "HEAD"]).exits(0);

    let main = "fixtures/quickstart/src/main.rs";
    project.write(main, project.read(main).replace("word.to_lowercase()", "word.to_owned()"));
    run().exits(1).says("FAIL     added-file@journal");
}

#[test]
fn the_debian_sample_is_proven() {
    require!(is_installed("mmdebstrap") && rustix::process::geteuid().is_root(), "mmdebstrap, and root to run it");
    let project = copy_of_samples(&Lane::native());
    assert_eq!(
        project.run(&["-C", "fixtures/debian-tools", "--out", ".proofrun/proof"]).proves().manifest()["counts"]["pass"],
        21
    );
}
