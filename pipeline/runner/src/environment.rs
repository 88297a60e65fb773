//! The variables that a process gets: the image's, proofrun's fixed ones, then what is declared.

use proofrun_image::Image;
use proofrun_model::{Environment, inside};

pub(crate) fn compose<'a>(image: &Image, declared: impl IntoIterator<Item = &'a Environment>) -> Environment {
    let mut env = image.env.clone();
    let path = format!("{}/bin:{}", inside::SUBJECT, env.get("PATH").map_or(inside::DEFAULT_PATH, String::as_str));
    env.insert("PATH".into(), path);
    env.extend(inside::ENVIRONMENT.map(|(name, value)| (name.into(), value.into())));
    env.extend(declared.into_iter().flatten().map(|(name, value)| (name.clone(), value.clone())));
    env
}
