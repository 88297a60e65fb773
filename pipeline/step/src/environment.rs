//! The variables that a process gets: the image's, proofrun's fixed ones, then what is declared.

use proofrun_image::Image;
use proofrun_model::{Environment, Layout, inside};

/// Later entries of `declared` go on top of earlier ones.
pub fn compose_environment<'a>(
    image: &Image,
    layout: &Layout,
    declared: impl IntoIterator<Item = &'a Environment>,
) -> Environment {
    let mut env = image.env.clone();
    let path = format!("{}/bin:{}", layout.subject, env.get("PATH").map_or(inside::DEFAULT_PATH, String::as_str));
    env.insert("PATH".into(), path);
    env.extend(inside::ENVIRONMENT.map(|(name, value)| (name.into(), value.into())));
    env.insert("HOME".into(), layout.home.into());
    env.insert("TMPDIR".into(), layout.tmp.into());
    env.extend(declared.into_iter().flatten().map(|(name, value)| (name.clone(), value.clone())));
    env
}
