//! Whose home folders an image has.

use std::collections::BTreeSet;
use std::path::Path;

use proofrun_cache::{Cache, EntryKind, Key};
use proofrun_model::{Digester, Problem};

use crate::{Error, Image, Result, compression};

/// Each name that follows a folder `home` or `Users` in one of the image's paths.
pub fn home_folders(cache: &Cache, image: &Image) -> Result<BTreeSet<String>> {
    let key = Key::new(EntryKind::Homes, Digester::new("home folders").field(image.digest).finish());
    cache.find_or_make(
        &key,
        || cache.record(&key),
        || {
            let (mut users, damaged) =
                (BTreeSet::new(), |error| Error::Unusable(Problem::new(format!("a layer is damaged: {error}"))));
            for layer in &image.layers {
                compression::read_ahead(cache, *layer, |tar| {
                    for entry in tar::Archive::new(tar).entries().map_err(damaged)? {
                        users.extend(user_in(&entry.map_err(damaged)?.path().map_err(damaged)?));
                    }
                    Ok(())
                })?;
            }
            cache.write_record(&key, &users)?;
            Ok(users)
        },
    )
}

fn user_in(path: &Path) -> Option<String> {
    let mut parts = path.iter().take(6).skip_while(|part| *part != "home" && *part != "Users");
    Some(parts.nth(1)?.to_string_lossy().into_owned())
}
