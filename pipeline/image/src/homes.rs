//! Whose home folders an image has.

use std::collections::BTreeSet;
use std::path::Path;

use proofrun_cache::{Cache, EntryKind, Key};
use proofrun_model::Digester;

use crate::{Image, Result, compression, layer};

/// Returns each name that follows a folder `home` or `Users` in one of the image's paths.
pub fn home_folders(cache: &Cache, image: &Image) -> Result<BTreeSet<String>> {
    let key = Key::new(EntryKind::Homes, Digester::new("home folders").field(image.digest).finish());
    let known = || cache.record(&key);
    cache.find_or_make(&key, known, || {
        let mut users = BTreeSet::new();
        for digest in &image.layers {
            compression::read_ahead(cache, *digest, |tar| {
                layer::visit(tar, |entry| {
                    users.extend(user_in(&entry.path()?));
                    Ok(())
                })
            })?;
        }
        cache.write_record(&key, &users)?;
        Ok(users)
    })
}

fn user_in(path: &Path) -> Option<String> {
    let mut parts = path.iter().take(6).skip_while(|part| *part != "home" && *part != "Users");
    Some(parts.nth(1)?.to_string_lossy().into_owned())
}
