//! What a source, an image, a subject and a build depend on. Every shortcut is keyed by a fingerprint, so no two
//! shortcuts can disagree on whether an input has changed.

use proofrun_config::Source;
use proofrun_image::Image;
use proofrun_model::{Command, Digester, Limits, Subject};

use crate::built::Built;

proofrun_model::fingerprints! {
    /// All that a build finds at `/src`: each path, mode, content and link target, the commit, and where it starts.
    SourceFingerprint;
    /// An image's layers and settings.
    ImageFingerprint;
    /// A subject's files, modes, links and empty folders, and what it needs of the Nix store.
    SubjectFingerprint;
    /// How a subject is built, whatever the source: the commands, their variables and caps, and the image.
    MethodFingerprint;
    /// All that a fresh build depends on.
    BuildFingerprint;

}

impl SourceFingerprint {
    pub fn of(Source { tree, commit, start, .. }: &Source) -> SourceFingerprint {
        let mut digester = Digester::new("source");
        digester.field(tree.digest()).field(commit.as_deref().unwrap_or_default());
        SourceFingerprint(digester.field(start.as_os_str().as_encoded_bytes()).finish())
    }
}

impl ImageFingerprint {
    pub fn of(image: &Image) -> ImageFingerprint {
        ImageFingerprint(image.digest)
    }
}

impl SubjectFingerprint {
    pub fn of(subject: &Built) -> SubjectFingerprint {
        SubjectFingerprint(Digester::new("subject").field(subject.digest).field(subject.closure_digest()).finish())
    }
}

impl MethodFingerprint {
    pub(crate) fn of_fetch(subject: &Subject, image: ImageFingerprint, source: &Source) -> MethodFingerprint {
        let Limits { memory, cpus, pids, disk, output, timeout } = subject.limits;
        let mut digester = Digester::new("fetch method");
        digester.field(env!("CARGO_PKG_VERSION")).field(image).field(source.start.as_os_str().as_encoded_bytes());
        digester.field(words_of(subject.fetch.as_ref())).field([u8::from(subject.userns)]);
        for cap in [memory, cpus.map_or(0, f64::to_bits), pids.into(), disk, output, timeout.as_millis() as u64] {
            digester.field(cap.to_le_bytes());
        }
        for (name, value) in &subject.env {
            digester.field(name).field(value);
        }
        MethodFingerprint(digester.finish())
    }

    pub(crate) fn of_build(subject: &Subject, image: ImageFingerprint, source: &Source) -> MethodFingerprint {
        let mut digester = Digester::new("build method");
        digester.field(MethodFingerprint::of_fetch(subject, image, source)).field(words_of(Some(&subject.build)));
        digester.field(subject.cache.join("\0")).field([u8::from(subject.stands_in_for.is_some())]);
        MethodFingerprint(digester.finish())
    }
}

fn words_of(command: Option<&Command>) -> String {
    command.map(|command| command.words().join("\0")).unwrap_or_default()
}

impl BuildFingerprint {
    pub(crate) fn of(subject: &Subject, image: ImageFingerprint, source: &Source) -> BuildFingerprint {
        let method = MethodFingerprint::of_build(subject, image, source);
        BuildFingerprint(Digester::new("build").field(method).field(SourceFingerprint::of(source)).finish())
    }
}
