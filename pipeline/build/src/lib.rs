//! What the pairs run on: the images, the source, and the subject that is built from it.

mod builder;
mod built;
mod cache_folders;
mod checkout;
mod commands;
mod fetch;
mod fingerprint;
mod images;
mod job;
mod nix;
mod prebuilt;
mod reproducible;
mod sources;
mod stored;

pub use builder::{BuildOutcome, Builder, refused_build};
pub use built::Built;
pub use checkout::{Checkout, check_out};
pub use fingerprint::{ImageFingerprint, SourceFingerprint, SubjectFingerprint};
pub use images::{ImageResolver, ResolvedImage};
pub use job::BuildReuse;
pub use prebuilt::{BuildImage, Prebuilt, read_prebuilt, write_prebuilt};
pub use stored::forget_quick_builds;
