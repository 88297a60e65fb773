//! "Did you mean": the help for a name that is not among the choices.

/// Names the nearest right word or, where none is near, the choices.
pub(crate) fn suggest<'a>(wrong: &str, choices: impl IntoIterator<Item = &'a str>, plural: &str) -> String {
    const MAX_LISTED: usize = 20;
    let choices: Vec<&str> = choices.into_iter().collect();
    let lowercase: String = wrong.to_lowercase().chars().take(100).collect();
    let scored = choices
        .iter()
        .map(|choice| (strsim::normalized_damerau_levenshtein(&lowercase, &choice.to_lowercase()), choice));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        None => format!("there are no {plural}"),
        Some((similarity, nearest)) if similarity >= 0.5 => format!("did you mean `{nearest}`?"),
        Some(_) => {
            let more = if choices.len() > MAX_LISTED { ", …" } else { "" };
            format!("the {plural} are `{}`{more}", choices[..choices.len().min(MAX_LISTED)].join("`, `"))
        }
    }
}
